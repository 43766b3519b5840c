package interop

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// acceptSocket returns after the handshake, which is all that counts as a request.
func acceptSocket(w http.ResponseWriter, r *http.Request, accepted chan<- *websocket.Conn) {
	if r.Header.Get("Upgrade") == "" {
		hello(w, r)
	} else if conn, err := websocket.Accept(w, r, nil); err == nil {
		accepted <- conn
	}
}

func socketOrigin(t *testing.T) (*origin, <-chan *websocket.Conn) {
	accepted := make(chan *websocket.Conn, 1)
	return newOrigin(t, new(hostmap.Limiter), func(w http.ResponseWriter, r *http.Request) { acceptSocket(w, r, accepted) }), accepted
}

func TestWebSocket(t *testing.T) {
	o, accepted := socketOrigin(t)
	limiter := o.limiter
	client := transport.Wrap(&http.Client{Timeout: time.Minute}, limiter)
	talk(o, client, o.url, accepted)
	o.crowd(perHost, getWith(client))
}

// talk opens more sockets than the cap, keeps them all open, and uses each.
func talk(o *origin, client *http.Client, url string, accepted <-chan *websocket.Conn) {
	ctx := o.Context()
	for range 2 * perHost {
		conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: client})
		must(o, err)
		peer := <-accepted
		o.Cleanup(func() { _, _ = conn.CloseNow(), peer.CloseNow() })
		testkit.Await(o, "the handshake is over", func() bool { now, _ := o.peaks.Count(); return now == 0 })
		testkit.Idle(o, o.limiter)

		must(o, conn.Write(ctx, websocket.MessageText, []byte("ping")))
		kind, message, err := peer.Read(ctx)
		must(o, err)
		must(o, peer.Write(ctx, kind, message))
		if _, message, err = conn.Read(ctx); string(message) != "ping" {
			o.Errorf("read %q, %v", message, err)
		}
	}
}

func TestReverseProxy(t *testing.T) {
	o, accepted := socketOrigin(t)
	target, err := url.Parse(o.url)
	must(t, err)
	limiter := o.limiter

	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &transport.Transport{Limiter: limiter, QueueTimeout: time.Minute}

	front := testkit.HTTP1.Serve(t, proxy.ServeHTTP)
	talk(o, front.Client(), front.URL, accepted)
	o.crowd(perHost, func(url string) error { return getWith(front.Client())(strings.Replace(url, o.url, front.URL, 1)) })
}

func TestEventStreams(t *testing.T) {
	more := make(testkit.Gate)
	var streams testkit.Peaks
	o := newOrigin(t, new(hostmap.Limiter), hello)
	events := testkit.HTTP2.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		defer streams.Enter(r.Host)()
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		more.Wait(r)
		_, _ = io.WriteString(w, "data: news\n\n")
	})
	limiter := o.limiter

	client := transport.Wrap(events.Client(), limiter)

	var bodies []io.Reader
	for range 2 * global {
		resp, err := client.Get(events.URL)
		must(t, err)
		defer resp.Body.Close()
		bodies = append(bodies, resp.Body)
	}
	o.crowd(perHost, getWith(client))
	more.Open()
	for _, body := range bodies {
		if line, err := bufio.NewReader(body).ReadString('\n'); line != "data: news\n" {
			t.Errorf("read %q, %v", line, err)
		}
	}
	streams.Want(t, 2*global, 2*global)
}
