package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// An upload is the state of a request's body, over all the times that net/http sends it.
type upload struct {
	call *call

	reading, writing atomic.Bool // the caller's body; the request, to the server
	returned         atomic.Bool // the base's RoundTrip

	// These tell that the body failed. The request's error cannot: a body that is piped
	// from a download fails in the same words as a connection.
	readFailed atomic.Bool
	closeErr   atomic.Pointer[error]
}

// maxUploadRead keeps progress visible. HTTP/2 would read 512 kB at once.
const maxUploadRead = 16 << 10

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// isPiped reports whether a body is a stream, and so neither in memory nor a file.
func isPiped(req *http.Request) bool {
	_, seeks := req.Body.(io.Seeker)
	return hasBody(req) && req.GetBody == nil && !seeks
}

// isSmallAndInMemory reports whether a body is a few bytes in memory, as far as can be told.
// Such a body cannot keep net/http waiting, and is sent faster if it is left unwrapped.
func isSmallAndInMemory(req *http.Request) bool {
	_, writesItself := req.Body.(io.WriterTo)
	return writesItself && req.GetBody != nil && 0 < req.ContentLength && req.ContentLength <= maxUploadRead
}

// watchUpload returns req, which must be a copy, with its body watched. The upload is
// nil if there is nothing to watch.
func (c *call) watchUpload(req *http.Request) (*http.Request, *upload) {
	if !hasBody(req) || isSmallAndInMemory(req) {
		return req, nil
	}
	u, getBody := &upload{call: c}, req.GetBody
	req.Body = u.wrap(req.Body)
	if getBody != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			if err != nil || body == http.NoBody {
				return body, err
			}
			return u.wrap(body), nil
		}
	}
	if !c.hasTimeout {
		return req, u
	}
	u.writing.Store(true)
	return req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		WroteHeaders: func() { u.writing.Store(true) }, // net/http may send it again
		WroteRequest: func(httptrace.WroteRequestInfo) { u.writing.Store(false) },
	})), u
}

// onContextDone is called if the context ends before the response comes. net/http does not
// return while it reads the body, which may be waiting for this very slot.
func (u *upload) onContextDone() {
	if u.reading.Load() {
		u.call.Evict()
	}
}

// caused reports whether the body is why the request failed with err. u may be nil.
func (u *upload) caused(err error) bool {
	if u == nil {
		return false
	}
	closeErr := u.closeErr.Load()
	return u.readFailed.Load() || closeErr != nil && errors.Is(err, *closeErr)
}

// An uploadBody is the request's body, for one time that it is sent.
type uploadBody struct {
	*upload
	base          io.ReadCloser
	begun, closed atomic.Bool
}

func (u *upload) wrap(base io.ReadCloser) *uploadBody { return &uploadBody{upload: u, base: base} }

// Read counts as movement: net/http reads more only once the server has taken the last part.
func (b *uploadBody) Read(p []byte) (int, error) {
	c := b.call
	if !b.begun.Swap(true) {
		c.activity.HandOver()
		c.uploading.Store(!b.closed.Load())
	}
	c.activity.NoteProgress(0, 1)
	defer c.activity.NoteProgress(0, -1)
	b.reading.Store(true)
	defer b.reading.Store(false)
	// This races with abandon. Either that sees reading, or this sees the end.
	if !b.returned.Load() && c.watchdog.Context().Err() != nil {
		return 0, context.Cause(c.watchdog.Context())
	}
	n, err := b.base.Read(p[:min(len(p), maxUploadRead)])
	if err != nil {
		c.uploading.Store(false) // since a base may never close the body
	}
	// When the connection fails, net/http closes the body, which fails a Read too.
	if err != nil && err != io.EOF && !b.closed.Load() {
		b.readFailed.Store(true)
	}
	return n, err
}

func (b *uploadBody) Close() error {
	if !b.closed.Swap(true) {
		defer b.call.uploadClosed()
	}
	err := b.base.Close()
	if err != nil {
		b.closeErr.CompareAndSwap(nil, &err)
	}
	return err
}
