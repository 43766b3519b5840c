package transport

import (
	"cmp"
	"net/http"
	"strings"
)

// watchResponse decides when the call ends, and returns the response for the caller. A
// response with no body to follow ends the call now. Any other gets a responseBody, which
// ends the call later, although its slot may be freed here.
func (t *Transport) watchResponse(c *call, resp *http.Response, upload *upload) *http.Response {
	switched := resp.StatusCode == http.StatusSwitchingProtocols
	if endsAtHeaders(c.req, resp) || switched && !c.hasTimeout {
		c.end()
		return resp
	}
	empty := bodiless(c.req, resp)
	if switched || empty || c.innerReleasesEarly.Load() || t.releasesAtHeaders(c.req, resp) {
		if c.forwardsOuter() {
			c.outer.innerReleasesEarly.Store(true)
		}
		c.freeSlot()
	}
	// Without a timeout or an upload, the caller's context is enough to watch. It often cannot
	// end at all, and then needs no callback.
	watched := c.req.Context()
	if c.hasTimeout || upload != nil {
		watched = c.watchdog.Context()
	}
	// With no slot to free, no context to watch and no pool to tell, nothing depends on the
	// end of the body, so it needs no wrapper.
	if c.slotFreed.Load() && watched.Done() == nil && t.pool == nil {
		return resp
	}
	b := &c.body
	// net/http does not watch the context after a 101, or while an HTTP/2 upload is stuck.
	b.baseMayHang = switched || (resp.ProtoMajor == 2 && upload != nil && upload.writing.Load())
	b.drains, b.baseRemaining = drains(resp), resp.ContentLength
	if empty {
		b.baseRemaining = 0
	}
	c.activity.HandOver()
	c.activity.NoteProgress(-1, 0) // This ends the wait for the server that start began.
	return b.init(watched, c, resp)
}

// releasesAtHeaders applies ReleaseAtHeaders or its default.
func (t *Transport) releasesAtHeaders(req *http.Request, resp *http.Response) bool {
	if t.ReleaseAtHeaders != nil {
		return t.ReleaseAtHeaders(resp)
	}
	// Only a GET is taken for a subscription. A server that streams its response to a POST, as
	// a language model does, is still working on the request.
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return !t.StrictCaps && cmp.Or(req.Method, http.MethodGet) == http.MethodGet &&
		strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}

// endsAtHeaders reports whether the response has no body at all, or is an upgrade that the
// request asked for, after which the connection belongs to the caller.
func endsAtHeaders(req *http.Request, resp *http.Response) bool {
	return resp.Body == nil || resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols && asksToSwitch(req)
}

func asksToSwitch(req *http.Request) bool {
	for name := range req.Header {
		if strings.EqualFold(name, "Upgrade") {
			return true
		}
	}
	return false
}

// bodiless reports whether a response's body must be empty. Comparing it with http.NoBody is
// not enough, because HTTP/2 does not use that.
func bodiless(req *http.Request, resp *http.Response) bool {
	return req.Method == http.MethodHead || resp.ContentLength == 0 ||
		resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified
}
