package redislimit

import (
	_ "embed"
	"net/url"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// A layout names the keys of version 1. Old and new processes share a fleet, so
// neither the names nor the meaning of the values may change. docs/fleet.md
// describes them.
type layout struct{ prefix string }

// newLayout makes the name a hash tag, which puts all keys in one cluster slot
// whatever follows. Escaping keeps a brace in the name from ending the tag.
func newLayout(name string) layout {
	return layout{"hostlimit:v1:{" + url.QueryEscape(name) + "}:"}
}

func (l layout) pause(key string) string { return l.prefix + "pause:" + key }

// leaseKeys returns the keys of take.lua. The first two hold the leases.
func (l layout) leaseKeys(level int, key string) []string {
	n := strconv.Itoa(level)
	return []string{
		l.prefix + "fleet:" + n, l.prefix + "host:" + n + ":" + key,
		l.prefix + "fleetline:" + n, l.prefix + "hostline:" + n + ":" + key,
		l.pause(key), l.prefix + "pace:" + n + ":" + key,
	}
}

var (
	//go:embed common.lua
	commonLua string
	//go:embed take.lua
	takeLua string
)

// Each script may safely run twice, as it does when a client resends it.
var (
	takeScript = redis.NewScript(commonLua + takeLua)

	// KEYS: the prefix, which routes even an empty call, then sets of leases.
	// ARGV: the TTL, then a lease for each set. It writes a lease even if the
	// server has lost it, since its work is running.
	renewScript = redis.NewScript(commonLua + `
for i = 2, #KEYS do
  redis.call('ZADD', KEYS[i], now + ARGV[1], ARGV[i])
  keep(KEYS[i], ARGV[1])
end
return 0`)

	// KEYS: two sets of leases. ARGV: the lease.
	releaseScript = redis.NewScript(`
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('ZREM', KEYS[2], ARGV[1])
return 0`)

	// KEYS: the pause. ARGV: its milliseconds.
	pauseScript = redis.NewScript(`
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[1]) then
  redis.call('SET', KEYS[1], '1', 'PX', ARGV[1])
end
return 0`)
)
