package interop

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// blobSize is more than the transport reads ahead, so a download of it stays open.
const blobSize = 600_000

func randomBlob() []byte {
	blob := make([]byte, blobSize)
	_, _ = rand.Read(blob)
	return blob
}

// A heldRun is one trial, at the default caps, of a library that holds bodies open.
type heldRun struct {
	*testing.T
	ctx      context.Context
	protocol testkit.Protocol
	limiter  *hostmap.Limiter
	peaks    testkit.Peaks
}

// runHeld runs a trial on each protocol. Its deadline is short of the minute after which an
// idle request stops counting, so that rule cannot rescue a hang.
func runHeld(t *testing.T, trial func(*heldRun)) {
	t.Parallel()
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		t.Parallel()
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		defer cancel()
		trial(&heldRun{T: t, ctx: ctx, protocol: p, limiter: new(hostmap.Limiter)})
	})
}

// serve starts a server that counts each request until just before its last byte. After that
// byte the client may send another, whether or not the handler has returned.
func (h *heldRun) serve(handler http.HandlerFunc) *httptest.Server {
	return h.protocol.Serve(h, func(w http.ResponseWriter, r *http.Request) {
		leave := h.peaks.Enter(r.Host)
		defer leave()
		answer := httptest.NewRecorder()
		handler(answer, r)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Next(max(answer.Body.Len()-1, 0)))
		leave()
		_, _ = answer.Body.WriteTo(w)
	})
}

// client returns a capped client with a small HTTP/2 window. With the usual one, a whole blob
// would fit in its buffers, and the server would not see that a download is still open.
func (h *heldRun) client(s *httptest.Server) *http.Client {
	base := s.Client().Transport.(*http.Transport).Clone()
	base.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
	h.Cleanup(base.CloseIdleConnections)
	return transport.Wrap(&http.Client{Transport: base}, h.limiter)
}

// together starts n jobs at once. The function that it returns waits for them, and ends the
// test if one failed.
func (h *heldRun) together(n int, job func(i int) error) (wait func()) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			err := job(i)
			if err != nil {
				h.Errorf("job %d: %v", i, err)
			}
		})
	}
	return func() {
		wg.Wait()
		if h.Failed() {
			h.FailNow()
		}
	}
}

// checkPeaks wants the servers to have seen at least full requests at once and at most twice
// the caps, and every slot to come back.
func (h *heldRun) checkPeaks(full int) {
	h.Helper()
	inAll, onOneHost := h.peaks.Max()
	h.Logf("peaks of %d in all and %d on one host", inAll, onOneHost)
	if inAll < full {
		h.Errorf("the servers saw only %d requests at once, want %d", inAll, full)
	}
	h.peaks.Within(h, 2*global, 2*perHost)
	testkit.AwaitSlots(h, h.limiter, 0, 0)
}

func waitAt(ctx context.Context, gate testkit.Gate) {
	select {
	case <-gate:
	case <-ctx.Done():
	}
}

// quorum returns a function that holds requests until n have come, so that they fill a cap.
func quorum(n int64) func(context.Context) {
	var arrived atomic.Int64
	gate := make(testkit.Gate)
	return func(ctx context.Context) {
		if arrived.Add(1) == n {
			gate.Open()
		}
		waitAt(ctx, gate)
	}
}

// A blobStore serves its originals under their numbers, and keeps the copies that it is sent.
type blobStore struct {
	originals [][]byte
	mu        sync.Mutex
	copies    map[string][]byte
}

func newBlobStore(n int) *blobStore {
	s := &blobStore{copies: map[string][]byte{}}
	for range n {
		s.originals = append(s.originals, randomBlob())
	}
	return s
}

func (s *blobStore) download(w http.ResponseWriter, r *http.Request) {
	i, err := strconv.Atoi(path.Base(r.URL.Path))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	http.ServeContent(w, r, "", time.Unix(1, 0), bytes.NewReader(s.originals[i]))
}

func (s *blobStore) upload(w http.ResponseWriter, r *http.Request, name string) {
	blob, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copies[name] = blob
}

func (s *blobStore) check(t testing.TB) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, original := range s.originals {
		copied := s.copies[strconv.Itoa(i)]
		if !bytes.Equal(copied, original) {
			t.Errorf("copy %d, of %d bytes, differs from its original", i, len(copied))
		}
	}
}
