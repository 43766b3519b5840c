package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/activity"
	"github.com/hostlimit/hostlimit/transport/internal/blame"
)

// RoundTrip waits for a slot and sends req. If the limiter refuses req, or the
// wait is cut short, nothing was sent, and the error matches
// [hostmap.ErrNotAdmitted]. To cut the wait short, cancel the request's context: the
// deprecated Request.Cancel is not watched meanwhile.
//
// A host name that is too long for DNS fails at once, and takes no slot. A tunnel that
// is opened with CONNECT is a response with a body, and holds its slot while it is read.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.init()
	c := &call{req: req, hasTimeout: t.Timeout > 0 || t.StallTimeout > 0}
	err := t.acquire(c)
	if err != nil {
		return nil, err
	}
	sent, upload := c.watchUpload(c.start(t))
	var resp *http.Response
	returned := false
	// If the base, a hook or the observer panics, the caller never gets the response. So its
	// body is closed here, and then the slot is freed.
	defer func() {
		if returned {
			return
		}
		defer c.end()
		if resp != nil && resp.Body != nil {
			_ = resp.Body.Close()
		}
	}()

	resp, facts, err := t.send(c, sent, upload)
	if err != nil {
		c.report(t, t.errorFeedback(err, facts.Outcome(err)))
	}
	if err != nil || resp == nil {
		c.end()
		returned = true
		return resp, err
	}
	resp.Request = c.callersRequest(sent, resp.Request)
	c.activity.NoteProgress(0, 0)
	c.report(t, t.responseFeedback(resp))
	resp = t.watchResponse(c, resp, upload)
	returned = true
	return resp, nil
}

// send passes the request to the built-in pool or to the base. If that fails, facts has what
// package blame needs to decide whose fault it was. upload may be nil.
func (t *Transport) send(c *call, sent *http.Request, upload *upload) (resp *http.Response, facts blame.Facts, err error) {
	if upload != nil {
		defer context.AfterFunc(sent.Context(), upload.onContextDone)()
		defer upload.returned.Store(true)
	}
	facts.Request = c.req
	if t.pool != nil && t.pool.Handles(sent) {
		c.pooled.Global = t.globalCap
		resp, facts.ProxyFailed, err = t.pool.RoundTrip(&c.pooled, sent)
	} else {
		facts.Base = t.base
		resp, err = t.base.RoundTrip(sent)
	}
	if err != nil {
		err = c.watchdog.Explain(err)
		facts.BodyFailed = upload.caused(err)
		state := c.activity.State()
		if !state.Idle {
			facts.SilentFor = state.SinceProgress
		}
	}
	return resp, facts, err
}

// acquire waits for a slot for c, unless an outer call already holds one for it. If it fails
// or panics, it closes the request's body, as a RoundTripper must.
func (t *Transport) acquire(c *call) (err error) {
	req, admitted := c.req, false
	defer func() {
		if !admitted && req.Body != nil {
			_ = req.Body.Close()
		}
	}()
	switch {
	case req.URL == nil:
		return errors.New("transport: the request's URL is nil")
	case !fitsDNS(req.URL):
		return fmt.Errorf("transport: the host name that begins %.40q is too long for DNS, at %d bytes", req.URL.Host, len(req.URL.Host))
	}
	c.outer = slotHolder(req.Context(), t.limiter)
	if c.outer == nil {
		a := &c.activity
		a.Context, a.Transport = req.Context(), c
		a.QueueTimeout, a.Strict = t.QueueTimeout, t.StrictCaps
		a.Redirected = req.Response != nil
		a.Kind = activity.Kind{Method: cmp.Or(req.Method, http.MethodGet), Piped: isPiped(req)}
		c.slot, err = t.limiter.Acquire(a, t.key(req))
	}
	admitted = err == nil
	return err
}

func (t *Transport) key(req *http.Request) string {
	if t.Key != nil {
		return t.Key(req)
	}
	return hostmap.URLKey(req.URL)
}

// maxHostName is the length of the longest name in DNS, with its final dot.
const maxHostName = 254

// fitsDNS reports whether u's host name is short enough for DNS. What counts is the name's
// ASCII (Punycode) form, which may be shorter than its UTF-8.
func fitsDNS(u *url.URL) bool {
	if len(u.Host) <= maxHostName {
		return true
	}
	if len(u.Host) > utf8.UTFMax*maxHostName {
		return false
	}
	ascii := hostmap.Key(u.Hostname())
	// Key shortens a very long name to a digest, which it marks with a "#".
	return len(ascii) <= maxHostName && !strings.Contains(ascii, "#")
}
