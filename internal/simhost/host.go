// Package simhost has simulated hosts of unknown capacity, and runs a limiter
// against them. It is for tests, inside a testing/synctest bubble.
package simhost

import (
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// A Spec describes a host. Times are in units of Scale, and a limit of zero is
// no limit.
type Spec struct {
	// Takes draws the time that serving one request takes. progress goes from 0
	// to 1 during a run.
	Takes func(rng *rand.Rand, progress float64) float64

	AtOnce  func(progress float64) int // it answers 503 above this many
	Workers int                        // it queues above this many
	Rate    float64                    // it answers 429 above this many in a unit
	Burst   float64                    // the size of the token bucket that keeps Rate
	Window  float64                    // if set, Rate is kept by fixed windows of this length
	Stray   float64                    // the share that gets 503 regardless

	Scale time.Duration
	Trip  float64 // the network's round trip, half of it on each side of serving
}

// LogNormal returns times with a median of one unit.
func LogNormal(sigma float64) func(*rand.Rand, float64) float64 {
	return func(rng *rand.Rand, _ float64) float64 { return math.Exp(sigma * rng.NormFloat64()) }
}

// Length is how long a run lasts, in units: five minutes at a Scale of 100 ms.
const Length = 3000

// A Host is a Spec at work. It is an http.RoundTripper.
type Host struct {
	Spec
	began   time.Time
	workers chan struct{}

	mu       sync.Mutex
	rng      *rand.Rand
	inFlight int
	tokens   float64
	tokensAt float64
}

// New starts a host's run.
func New(s Spec, seed uint64) *Host {
	return &Host{
		Spec: s, began: time.Now(), workers: make(chan struct{}, s.Workers),
		rng: rand.New(rand.NewPCG(seed, 7)), tokens: s.Burst, tokensAt: -s.Window,
	}
}

// Progress returns how much of the run has passed.
func (h *Host) Progress() float64 { return h.units(time.Since(h.began)) / Length }

func (h *Host) units(d time.Duration) float64 { return float64(d) / float64(h.Scale) }

func (h *Host) sleep(units float64) { time.Sleep(time.Duration(units * float64(h.Scale))) }

// RoundTrip implements http.RoundTripper.
func (h *Host) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: h.Serve(), Body: http.NoBody, Request: req}, nil
}

// Serve is one request. It returns the status.
func (h *Host) Serve() int {
	h.sleep(h.Trip / 2)
	defer h.sleep(h.Trip / 2)
	status, takes := h.enter()
	if status != http.StatusOK {
		return status
	}
	if h.Workers > 0 {
		h.workers <- struct{}{}
		defer func() { <-h.workers }()
	}
	h.sleep(takes)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.inFlight--
	return status
}

func (h *Host) enter() (status int, takes float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	progress := h.Progress()
	switch {
	case h.rng.Float64() < h.Stray, h.AtOnce != nil && h.inFlight >= h.AtOnce(progress):
		return http.StatusServiceUnavailable, 0
	case h.Rate > 0 && !h.takeToken(progress*Length):
		return http.StatusTooManyRequests, 0
	}
	h.inFlight++
	return http.StatusOK, h.Takes(h.rng, progress)
}

func (h *Host) takeToken(now float64) bool {
	switch {
	case h.Window == 0:
		h.tokens, h.tokensAt = min(h.tokens+(now-h.tokensAt)*h.Rate, h.Burst), now
	case now >= h.tokensAt+h.Window:
		h.tokens, h.tokensAt = h.Rate*h.Window, now-math.Mod(now, h.Window)
	}
	if h.tokens < 1 {
		return false
	}
	h.tokens--
	return true
}
