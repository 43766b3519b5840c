package learn

import (
	"testing"
	"time"
)

func TestSearchSteps(t *testing.T) {
	const ceiling, latency = 64, 100 * time.Millisecond
	type step struct {
		rejections, successes int
		limit                 int
		gap                   time.Duration // to the millisecond
	}
	for name, c := range map[string]struct {
		first int
		steps []step
	}{
		"nothing rejected, nothing limited": {4, []step{{successes: 1000, limit: ceiling}}},
		"after a rejection, a paced setting is tried, and quickly climbed": {4, []step{
			{rejections: 1, limit: 3}, {successes: 70, limit: 3},
			{successes: 10, limit: 5, gap: 33 * time.Millisecond}, {successes: 700, limit: ceiling},
		}},
		"after that has failed, a slot": {4, []step{
			{rejections: 1, successes: 80, limit: 5, gap: 33 * time.Millisecond}, {rejections: 1, limit: 3}, {successes: 80, limit: 4},
		}},
		"a run is undone quickly, but for its first": {5, []step{
			{rejections: 4, limit: 1}, {successes: 3, limit: 4}, {successes: 60, limit: 4},
		}},
		"a run puts off the next step up": {5, []step{
			{rejections: 4, successes: 3, limit: 4}, {successes: 100, limit: 4}, {successes: 20, limit: 7, gap: 25 * time.Millisecond},
		}},
		"a large cap leaves room for a while": {40, []step{
			{rejections: 1, limit: 36}, {successes: 60, limit: 39}, {successes: 20, limit: 39},
		}},
		"below one, a gap": {1, []step{
			{rejections: 1, limit: 1, gap: 115 * time.Millisecond}, {rejections: 1, limit: 1, gap: 175 * time.Millisecond},
			{successes: 1, limit: 1, gap: 152 * time.Millisecond}, {successes: 30, limit: 1, gap: 152 * time.Millisecond},
			{successes: 20, limit: 1, gap: 132 * time.Millisecond},
		}},
		"a run that takes no time stops near a second, and is undone": {20, []step{
			{rejections: 1000, limit: 1, gap: 1423 * time.Millisecond}, {successes: 1, limit: 1}, {successes: 15, limit: 16}, {successes: 70, limit: 19},
		}},
	} {
		var got search
		limit := c.first
		for i, s := range c.steps {
			for range s.rejections {
				got.calibrate(limit, latency)
				got.decrease(0, false)
				limit = got.limit(ceiling)
			}
			for range s.successes {
				got.succeeded(0, ceiling, latency)
			}
			if limit = got.limit(ceiling); limit != s.limit || got.gap().Round(time.Millisecond) != s.gap {
				t.Errorf("%s, step %d: a cap of %d and a gap of %v, want %+v", name, i, limit, got.gap(), s)
			}
		}
	}
}
