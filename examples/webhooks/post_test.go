package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestNoOutputHoldsASecretURL(t *testing.T) {
	// raw answers with this text, in which URI stands for the path and query.
	raw := func(response string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, strings.ReplaceAll(response, "URI", r.RequestURI)+"\r\nConnection: close\r\n\r\n")
			conn.Close()
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	for _, c := range []struct{ url, want string }{
		{raw("HTTP/1.1 404 No URI"), "1 kept: 404 Not Found"},
		{raw("HTTP/1.1 307 Moved\r\nLocation: URI"), "1 kept: 307"},
		{raw("HTTP/1.1 307 Moved\r\nLocation: /%zzURI"), "no valid HTTP response"},
		{raw("POST URI HTTP/1.1"), "no valid HTTP response"},
		{raw("HTTP/1.1 200 OK\r\n URI"), "no valid HTTP response"},
		{raw("HTTP/1.1 429 Wait\r\nRetry-After: 3000"), "not admitted"},
		{strings.Replace(raw(""), "http", "https", 1), "1 kept: http: server gave HTTP response"},
		{untrusted.URL, "1 kept: tls: failed to verify"},
		{"http://127.0.0.1:99999", "invalid port"},
		{"http://127.0.0.1:x", "an event needs"},
	} {
		url := strings.Replace(c.url, "//", "//secret:secret@", 1) + "/secret?secret"
		var out strings.Builder
		err := run(t.Context(), writeOutbox(t, fmt.Sprintf(`{"id": "1", "url": %q, "body": 1}`, url)), time.Microsecond, &out)
		got := fmt.Sprint(&out, err)
		if err == nil || strings.Contains(got, "secret") || !strings.Contains(got, c.want) {
			t.Errorf("want %q and no secret in:\n%s", c.want, got)
		}
		if strings.HasPrefix(c.want, "1 kept") && strings.Contains(got, "will retry") {
			t.Errorf("want no retry in:\n%s", got)
		}
	}
}
