package hostmap_test

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/hostlimit/hostlimit/hostmap"
)

func savePauses(limiter *hostmap.Limiter) ([]byte, error) {
	pauses := map[string]time.Time{}
	for key, host := range limiter.Hosts() {
		if !host.Until.IsZero() {
			pauses[key] = host.Until
		}
	}
	return json.Marshal(pauses)
}

func restorePauses(limiter *hostmap.Limiter, saved []byte) error {
	var pauses map[string]time.Time
	err := json.Unmarshal(saved, &pauses)
	for key, until := range pauses {
		limiter.Pause(key, time.Until(until)) // A time that has passed does nothing.
	}
	return err
}

func ExampleLimiter_Pause_acrossRestarts() {
	before := new(hostmap.Limiter)
	before.Pause("feeds.example", time.Hour)
	saved, err := savePauses(before)
	if err != nil {
		panic(err)
	}

	after := new(hostmap.Limiter)
	err = restorePauses(after, saved)
	if err != nil {
		panic(err)
	}
	fmt.Println(time.Until(after.Hosts()["feeds.example"].PausedUntil).Round(time.Minute))
	// Output: 1h0m0s
}
