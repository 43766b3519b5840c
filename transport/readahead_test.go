package transport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

const maxAhead = 256 << 10

// stayAway lets a read-ahead do all that it can.
func stayAway() {
	time.Sleep(10 * time.Millisecond)
	synctest.Wait()
}

// A slowReader takes a random time over each Read, and returns a random part.
type slowReader struct {
	io.Reader
	rng *rand.Rand
}

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Duration(r.rng.IntN(3)*r.rng.IntN(12)) * time.Millisecond)
	return r.Reader.Read(p[:1+r.rng.IntN(len(p))])
}

func TestReadAheadGivesTheSameBytesAndError(t *testing.T) {
	broken := errors.New("broken")
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			want := make([]byte, []int{1, 5000, maxAhead - 1, maxAhead, maxAhead + 1, 3 * maxAhead}[rng.IntN(6)])
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(want)
			length, end := []int64{-1, int64(len(want))}[rng.IntN(2)], []error{io.EOF, broken}[rng.IntN(2)]
			base := slowReader{io.MultiReader(bytes.NewReader(want), iotest.ErrReader(end)), rand.New(rand.NewPCG(seed, 1))}
			body := send(t, capped(t, answer(200, length, io.NopCloser(base))), request()).Body
			time.Sleep(time.Duration(rng.IntN(500)) * time.Millisecond)
			got, err := io.ReadAll(slowReader{body, rng})
			if !bytes.Equal(got, want) || errors.Is(err, broken) != errors.Is(end, broken) {
				t.Errorf("seed %d: read %d of %d bytes, and %v", seed, len(got), len(want), err)
			}
		})
	}
}

func TestReadAheadIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const open = 50
		tr := &transport.Transport{Limiter: testkit.Limiter(t, hostmap.Config{Global: open, PerHost: open})}
		source := make([]byte, 1<<20)
		tr.Base = baseFunc(func(r *http.Request) (*http.Response, error) {
			return answer(200, -1, io.NopCloser(bytes.NewReader(source)))(r)
		})
		before := testkit.LiveHeap()
		for range open {
			body := send(t, tr, request()).Body
			defer body.Close()
			for range 3 {
				stayAway()
				_, _ = body.Read(make([]byte, 1000))
			}
		}
		stayAway()
		wantInFlight(t, tr, open)
		if each := (testkit.LiveHeap() - before) / open; each < maxAhead-4<<10 || each > maxAhead+4<<10 {
			t.Errorf("each response keeps %d bytes", each)
		}
	})
}

func TestBodyThatWasReadAheadKeepsItsTrailersAndOutlivesTimeout(t *testing.T) {
	testkit.Protocols(t, func(t *testing.T, p testkit.Protocol) {
		synctest.Test(t, func(t *testing.T) {
			tr := &transport.Transport{Limiter: new(hostmap.Limiter), Timeout: time.Second}
			tr.Base = p.ServeInMemory(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Trailer", "Sum")
				_, _ = io.WriteString(w, "text")
				w.Header().Set("Sum", "7")
				w.Header().Set(http.TrailerPrefix+"Unannounced", "8")
			})
			resp, err := (&http.Client{Transport: tr}).Get("http://a.example")
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			stayAway()
			wantInFlight(t, tr, 0)
			if values, announced := resp.Trailer["Sum"]; !announced || values != nil {
				t.Errorf("before the body was read, the trailers were %v", resp.Trailer)
			}
			time.Sleep(time.Minute)
			got, err := io.ReadAll(resp.Body)
			if string(got) != "text" || err != nil || resp.Trailer.Get("Sum") != "7" || resp.Trailer.Get("Unannounced") != "8" {
				t.Errorf("read %q, %v, with trailers %v", got, err, resp.Trailer)
			}
		})
	})
}

func TestReadAheadDoesNotStartStallTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := capped(t, func(r *http.Request) (*http.Response, error) {
			pipe, w := io.Pipe()
			context.AfterFunc(r.Context(), func() { w.CloseWithError(r.Context().Err()) })
			time.AfterFunc(time.Hour, func() { _, _ = io.WriteString(w, "late"); _ = w.Close() })
			return answer(200, -1, pipe)(r)
		})
		tr.StallTimeout = time.Second
		body := send(t, tr, request()).Body
		time.Sleep(2 * time.Hour)
		if got, err := io.ReadAll(body); string(got) != "late" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}
	})
}

// A fragileBody may not be closed during a Read, like many decompressors.
type fragileBody struct {
	ctx     context.Context
	reading bool
}

func (b *fragileBody) Read([]byte) (int, error) {
	b.reading = true
	<-b.ctx.Done()
	b.reading = false
	return 0, b.ctx.Err()
}

func (b *fragileBody) Close() error {
	if b.reading {
		return errors.New("closed during a Read")
	}
	return nil
}

func TestCloseEndsAReadAheadFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deaf, _ := io.Pipe() // which ignores the context
		for _, base := range []baseFunc{
			func(r *http.Request) (*http.Response, error) {
				return answer(200, -1, &fragileBody{ctx: r.Context()})(r)
			},
			answer(200, -1, deaf),
		} {
			tr := capped(t, base)
			body := send(t, tr, request()).Body
			stayAway()
			if err := body.Close(); err != nil {
				t.Error(err)
			}
			wantInFlight(t, tr, 0)
			if _, err := body.Read(make([]byte, 1)); !errors.Is(err, http.ErrBodyReadAfterClose) {
				t.Errorf("a Read after Close got %v", err)
			}
		}
	})
}

type panicReader struct{}

func (panicReader) Read([]byte) (int, error) { panic("base") }

func TestPanicDuringAReadAheadReachesTheBodysOwner(t *testing.T) {
	for want, base := range map[string]io.Reader{"observer": strings.NewReader("abc"), "base": panicReader{}} {
		synctest.Test(t, func(t *testing.T) {
			tr := &transport.Transport{Base: answer(200, -1, io.NopCloser(base))}
			tr.Limiter = testkit.Limiter(t, hostmap.Config{Observe: func(_ context.Context, e hostmap.Event) {
				if e.Kind == hostmap.Released && want == "observer" {
					panic("observer")
				}
			}})
			body := send(t, tr, request()).Body
			stayAway()
			wantInFlight(t, tr, 0)
			if got := testkit.Panic(func() { _, _ = io.ReadAll(body) }); !strings.Contains(fmt.Sprint(got), "slot: "+want) {
				t.Errorf("the Read panicked with %v", got)
			}
		})
	}
}

func TestClosedResponseKeepsNoBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, before := make([]byte, 1<<20), testkit.LiveHeap()
		var kept [20]*http.Response
		for i := range kept {
			kept[i] = send(t, capped(t, answer(200, -1, io.NopCloser(bytes.NewReader(source)))), request())
			stayAway()
			_ = kept[i].Body.Close()
		}
		if grown := testkit.LiveHeap() - before; grown > maxAhead {
			t.Errorf("%d responses keep %d bytes", len(kept), grown)
		}
		runtime.KeepAlive(&kept)
	})
}

// A signer reads the request's body and a copy of it, and closes neither.
func TestBaseThatClosesNoBodyLeavesNothingBehind(t *testing.T) {
	var seen context.Context
	tr := capped(t, func(r *http.Request) (*http.Response, error) {
		copied, _ := r.GetBody()
		_, _ = io.CopyN(io.Discard, copied, 1)
		_, _ = io.Copy(io.Discard, r.Body)
		seen = r.Context()
		return answer(204, 0, nil)(r.Clone(seen))
	})
	req, _ := http.NewRequest(http.MethodPost, "http://a.example", bytes.NewReader(make([]byte, maxAhead)))
	again, _ := send(t, tr, req).Request.GetBody()
	if n, err := io.Copy(io.Discard, again); n != maxAhead || seen.Err() == nil {
		t.Errorf("GetBody gave %d bytes and %v, and the context's error is %v", n, err, seen.Err())
	}
}
