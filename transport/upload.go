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
	flight *flight

	reading, writing atomic.Bool // the caller's body; the request, to the server
	returned         atomic.Bool // the base's RoundTrip

	// These tell that the body failed. The request's error cannot: a body that is piped
	// from a download fails in the same words as a connection.
	readFailed atomic.Bool
	closeErr   atomic.Pointer[error]
}

// maxPart keeps progress visible. HTTP/2 would read 512 kB at once.
const maxPart = 16 << 10

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// isPiped reports whether a body is a stream, and so neither in memory nor a file.
func isPiped(req *http.Request) bool {
	_, seeks := req.Body.(io.Seeker)
	return hasBody(req) && req.GetBody == nil && !seeks
}

// isSmallAndReady reports whether a body is a few bytes in memory, as far as can be told.
// Such a body cannot keep net/http waiting, and is sent faster if it is left unwrapped.
func isSmallAndReady(req *http.Request) bool {
	_, writesItself := req.Body.(io.WriterTo)
	return writesItself && req.GetBody != nil && 0 < req.ContentLength && req.ContentLength <= maxPart
}

// watchUpload returns req, which must be a copy, with its body watched. The upload is
// nil if there is nothing to watch.
func (f *flight) watchUpload(req *http.Request) (*http.Request, *upload) {
	if !hasBody(req) || isSmallAndReady(req) {
		return req, nil
	}
	u, getBody := &upload{flight: f}, req.GetBody
	req.Body = u.open(req.Body)
	if getBody != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			if err != nil || body == http.NoBody {
				return body, err
			}
			return u.open(body), nil
		}
	}
	if !f.limited {
		return req, u
	}
	u.writing.Store(true)
	return req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		WroteHeaders: func() { u.writing.Store(true) }, // net/http may send it again
		WroteRequest: func(httptrace.WroteRequestInfo) { u.writing.Store(false) },
	})), u
}

// abandon is called if the context ends before the response comes. net/http does not
// return while it reads the body, which may be waiting for this very slot.
func (u *upload) abandon() {
	if u.reading.Load() {
		u.flight.Evict()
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

func (u *upload) open(base io.ReadCloser) *uploadBody { return &uploadBody{upload: u, base: base} }

// Read counts as movement: net/http reads more only once the server has taken the last part.
func (b *uploadBody) Read(p []byte) (int, error) {
	f := b.flight
	if !b.begun.Swap(true) {
		f.activity.HandOver()
		f.uploading.Store(!b.closed.Load())
	}
	f.activity.NoteProgress(0, 1)
	defer f.activity.NoteProgress(0, -1)
	b.reading.Store(true)
	defer b.reading.Store(false)
	// This races with abandon. Either that sees reading, or this sees the end.
	if !b.returned.Load() && f.watchdog.Context().Err() != nil {
		return 0, context.Cause(f.watchdog.Context())
	}
	n, err := b.base.Read(p[:min(len(p), maxPart)])
	if err != nil {
		f.uploading.Store(false) // since a base may never close the body
	}
	// When the connection fails, net/http closes the body, which fails a Read too.
	if err != nil && err != io.EOF && !b.closed.Load() {
		b.readFailed.Store(true)
	}
	return n, err
}

func (b *uploadBody) Close() error {
	if !b.closed.Swap(true) {
		defer b.flight.uploadClosed()
	}
	err := b.base.Close()
	if err != nil {
		b.closeErr.CompareAndSwap(nil, &err)
	}
	return err
}
