-- This starts each script that needs the time. Only the server's clock counts.
local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)

-- keep lets a key live for at least ms, a string. It never shortens its life,
-- because another process may have a longer TTL.
local function keep(key, ms)
  if redis.call('PTTL', key) < tonumber(ms) then
    redis.call('PEXPIRE', key, ms)
  end
end
