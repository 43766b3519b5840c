package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// An upload is the state of a request's body. It spans all attempts, since net/http may send
// the body again on another connection.
type upload struct {
	call *call

	reading  atomic.Bool // a Read of the caller's body is in progress
	writing  atomic.Bool // net/http is still writing the request; tracked only with a timeout
	returned atomic.Bool // the base's RoundTrip has returned

	// These record that the caller's body failed. The request's error cannot show that,
	// because a body that is piped from a download fails with the same errors as a connection.
	readFailed atomic.Bool
	closeErr   atomic.Pointer[error]
}

// maxUploadRead limits one Read of the request's body. Each Read counts as progress, and
// HTTP/2 would take 512 kB at once, which on a slow link looks like a stall. A smaller limit
// would cost more calls.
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

// watchUpload wraps the body of req, which must be the transport's own copy, and returns the
// request to send. The upload is nil if there is no body that needs watching.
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
		WroteHeaders: func() { u.writing.Store(true) }, // A retry starts writing again.
		WroteRequest: func(httptrace.WroteRequestInfo) { u.writing.Store(false) },
	})), u
}

// onContextDone is called if the context ends before the base's RoundTrip returns. net/http
// does not return during a Read of the body, and that Read may be waiting for a request that
// needs this very slot. So the slot is freed here.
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

// An uploadBody is the one wrapper around the request's body, for one attempt to send it.
type uploadBody struct {
	*upload
	base          io.ReadCloser
	begun, closed atomic.Bool
}

func (u *upload) wrap(base io.ReadCloser) *uploadBody { return &uploadBody{upload: u, base: base} }

// Read counts as progress, because net/http reads more only once it has sent the last part.
// While it waits for the caller's body, the request is idle.
func (b *uploadBody) Read(p []byte) (int, error) {
	c := b.call
	if !b.begun.Swap(true) {
		c.activity.HandOver()
		// This races with Close. Each writes its own flag before it goes on, so either Close
		// clears uploading after this store, or this sees closed and does that itself.
		c.uploading.Store(true)
		if b.closed.Load() {
			c.uploadClosed()
		}
	}
	c.activity.NoteProgress(0, 1)
	defer c.activity.NoteProgress(0, -1)
	b.reading.Store(true)
	defer b.reading.Store(false)
	// This races with onContextDone. reading is set before the context is checked, so either
	// onContextDone sees this Read and frees the slot, or this Read sees that the context has
	// ended and does not block.
	if !b.returned.Load() && c.watchdog.Context().Err() != nil {
		return 0, context.Cause(c.watchdog.Context())
	}
	n, err := b.base.Read(p[:min(len(p), maxUploadRead)])
	if err != nil {
		c.uploading.Store(false) // This cannot wait for Close, which some bases never call.
	}
	// When the connection fails, net/http closes the body, which can fail a Read too. So an
	// error after Close is not the body's fault.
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
