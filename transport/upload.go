package transport

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
)

// An upload notes that a request's body failed. The error cannot tell: a body
// that is piped from a download fails in the same words as a connection.
type upload struct {
	base               io.ReadCloser
	closed, readFailed atomic.Bool
	closeErr           atomic.Pointer[error]
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// watchUpload returns a copy of req whose body is watched, or req and nil.
func (t *Transport) watchUpload(req *http.Request) (*http.Request, *upload) {
	if t.Feedback == nil && t.pool == nil {
		return req, nil // a user's base gets the very request, at no cost
	}
	// net/http has fast paths for files and for bytes in memory, which have a GetBody.
	_, file := req.Body.(*os.File)
	if !hasBody(req) || file || req.GetBody != nil {
		return req, nil
	}
	u, copied := &upload{base: req.Body}, *req
	copied.Body = u
	return &copied, u
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.base.Read(p)
	// When the connection fails, net/http closes the body, which fails a Read too.
	if err != nil && err != io.EOF && !u.closed.Load() {
		u.readFailed.Store(true)
	}
	return n, err
}

func (u *upload) Close() error {
	u.closed.Store(true)
	err := u.base.Close()
	if err != nil {
		u.closeErr.CompareAndSwap(nil, &err)
	}
	return err
}

// caused reports whether the body is why the request failed with err. u may be nil.
func (u *upload) caused(err error) bool {
	if u == nil {
		return false
	}
	closeErr := u.closeErr.Load()
	return u.readFailed.Load() || closeErr != nil && errors.Is(err, *closeErr)
}
