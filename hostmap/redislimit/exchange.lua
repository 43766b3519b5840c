-- One round trip: ends leases, renews leases, sets and ends pauses, lists this
-- process's leases, and then goes on in take.lua. It may safely run twice,
-- as it does when a client resends it. script.go writes KEYS and ARGV in the
-- order in which they are read here.
local nextName = 1
-- The iterator of miniredis's Lua needs its state, where a real server's has none.
local nextWord, wordState = string.gmatch(ARGV[1], '%S+')
local function word()
  return (nextWord(wordState))
end
local function number()
  return tonumber(word())
end
local function key()
  return KEYS[number()]
end
local function name()
  nextName = nextName + 1
  return ARGV[nextName]
end

-- Some servers would write a large number with an exponent.
local function digits(n)
  return string.format('%.0f', n)
end

-- Redis 7.0 does not say which command a script had no right to. So the rest of the
-- script has a redis of its own, which does, in the words that fault.go looks for.
local server, redis = redis, {}
function redis.pcall(command, ...)
  local reply = server.pcall(command, ...)
  local err = type(reply) == 'table' and reply.err
  if err and (string.find(err, "can't run this command") or string.find(err, 'no permissions to run')) then
    error("the user's access rules lack +" .. string.lower(command), 0)
  end
  return reply
end
function redis.call(...)
  local reply = server.pcall(...)
  if type(reply) == 'table' and reply.err then
    redis.pcall(...) -- raises if a right is missing
    return server.call(...) -- fails again, and raises as each server does
  end
  return reply
end

local nothing, resumes = key(), key()
local process, ttl, trip = word(), number(), number()

-- Only the server's clock counts.
local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)

-- A server at maxmemory refuses a script's first write, if that could use memory,
-- and no later one. The caps hold only if takes fail then and renewals do not. So
-- the first write finds out, and the second is one that is always allowed.
-- Neither changes anything.
local outOfMemory = ''
local probe = redis.pcall('SET', nothing, '', 'XX')
if type(probe) == 'table' and probe.err then
  if not string.find(probe.err, 'OOM') then
    return probe
  end
  outOfMemory = probe.err
  redis.call('DEL', nothing)
end

-- keep lets a key live for at least ms. It never shortens its life, because
-- another process may have a longer TTL.
local function keep(entry, ms)
  if redis.call('PTTL', entry) < ms then
    redis.call('PEXPIRE', entry, digits(ms))
  end
end

-- onSet returns nil for a key of the wrong type, which must not fail the others.
-- Any other error fails the call, so that it is heard of.
local function onSet(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then
    return reply
  end
  if not string.find(reply.err, 'WRONGTYPE') then
    return redis.call(...)
  end
end

for _ = 1, number() do
  local lease = word()
  for _ = 1, number() do
    onSet('ZREM', key(), lease)
  end
end

-- A renewal writes a lease even if the server has lost it, since its work runs.
local expiry, written = digits(now + ttl), {}
for _ = 1, number() do
  local lease = word()
  for _ = 1, number() do
    local leases = key()
    if onSet('ZADD', leases, expiry, lease) then
      written[leases] = true
    end
  end
end

local RESUMES_LAST = 60000
for _ = 1, number() do
  local pause, target, resume, ms = key(), name(), number(), number()
  if resume == 1 then
    redis.call('DEL', pause)
    redis.call('ZREMRANGEBYSCORE', resumes, '-inf', digits(micros - 1000 * RESUMES_LAST))
    redis.call('ZADD', resumes, digits(micros), target)
    keep(resumes, RESUMES_LAST)
  end
  if ms > 0 and redis.call('PTTL', pause) < ms then
    redis.call('SET', pause, '1', 'PX', digits(ms))
  end
end

local resumed, since = {}, word()
if since ~= '0' then
  resumed = redis.call('ZRANGEBYSCORE', resumes, '(' .. since, '(' .. digits(micros))
end

local listed = {}
for _ = 1, number() do
  for _, lease in ipairs(onSet('ZRANGE', key(), 0, -1) or {}) do
    if string.sub(lease, 1, #process) == process then
      listed[#listed + 1] = lease
    end
  end
end
