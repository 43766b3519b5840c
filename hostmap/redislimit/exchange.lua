-- This file and take.lua, which is appended to it, are one script. A run of the script is one
-- round trip of one process. docs/fleet.md lists the keys and their values.
--
-- Model. Each cap has a sorted set of leases, scored by their expiry, so the slots of a process
-- that dies become free by themselves. A pause is a key that expires when the pause ends. All
-- times come from the server's clock. This half does the upkeep: it ends and renews leases,
-- applies pauses and resumes, and gathers what the process asked to know. The script is safe to
-- run twice, as it is when a client resends it.
--
-- Input. KEYS names each key once. ARGV[1] is a list of fields separated by spaces, in which a
-- key is given by its index in KEYS, and a list begins with its length. The later arguments are
-- names, which may contain any byte. script.go writes these in order:
--   1. a key that never exists, and the key of the set of recent resumes
--   2. the process's id, the TTL of a lease in ms, and the last round trip's duration in ms
--   3. a list of leases to remove, each with a list of its sets
--   4. a list of leases to renew, each with a list of its sets
--   5. a list of pause updates: the pause's key, a name, 1 to resume first, and the pause in ms
--   6. the server's time in microseconds after which resumes are wanted, or 0 for none
--   7. a list of sets in which to look for this process's leases
--   8. the requests for new leases, which take.lua reads
--
-- Output. take.lua returns the reply, which includes resumedNames and listedLeases from here.

-- The iterator of miniredis's Lua needs its state, where a real server's has none.
local fieldIterator, fieldState = string.gmatch(ARGV[1], '%S+')
local function readField()
  return (fieldIterator(fieldState))
end
local function readNumber()
  return tonumber(readField())
end
local function readKey()
  return KEYS[readNumber()]
end
local argIndex = 1
local function readName()
  argIndex = argIndex + 1
  return ARGV[argIndex]
end

-- formatInt writes a number in full. Some servers would write a large one with an exponent.
local function formatInt(n)
  return string.format('%.0f', n)
end

-- errorOf returns the text of an error reply from pcall, or false or nil for any other reply.
local function errorOf(reply)
  return type(reply) == 'table' and reply.err
end

-- Redis 7.0 does not say which command a script had no permission to run. So the rest of the
-- script uses this wrapper of the redis object, which names the command. isPermissionError in
-- outage.go looks for the wording of that error.
local server, redis = redis, {}
function redis.pcall(command, ...)
  local reply = server.pcall(command, ...)
  local err = errorOf(reply)
  if err and (string.find(err, "can't run this command") or string.find(err, 'no permissions to run')) then
    error("the user's access rules lack +" .. string.lower(command), 0)
  end
  return reply
end
function redis.call(...)
  local reply = server.pcall(...)
  if errorOf(reply) then
    redis.pcall(...) -- This raises the wrapper's error if a permission is missing.
    return server.call(...) -- Otherwise this fails again, and raises the server's own error.
  end
  return reply
end

local absentKey, resumesKey = readKey(), readKey()
local process, leaseTTL, roundTrip = readField(), readNumber(), readNumber()

-- Times and durations are in milliseconds, unless a name or a comment says microseconds.
local time = redis.call('TIME')
local nowMicros = time[1] * 1000000 + time[2]
local now = math.floor(nowMicros / 1000)

-- A server at maxmemory fails a command that could use memory, but only until the script has
-- made its first write. The caps stay in force only if new leases then fail and renewals do not.
-- So this SET finds out whether memory is full. If it is, the DEL, which is always allowed,
-- becomes the first write and lets the renewals through. Neither command changes anything.
local outOfMemory = ''
local setReply = redis.pcall('SET', absentKey, '', 'XX')
if errorOf(setReply) then
  if not string.find(setReply.err, 'OOM') then
    return setReply
  end
  outOfMemory = setReply.err
  redis.call('DEL', absentKey)
end

-- extendTTL makes a key live for at least ms. It never shortens the key's life, because another
-- process may use a longer TTL.
local function extendTTL(key, ms)
  if redis.call('PTTL', key) < ms then
    redis.call('PEXPIRE', key, formatInt(ms))
  end
end

-- callOnSet runs a command on a sorted set. It returns nil if the key has the wrong type, so that
-- one bad key does not fail the others. Any other error fails the script, so that it is reported.
local function callOnSet(...)
  local reply = redis.pcall(...)
  if not errorOf(reply) then
    return reply
  end
  if not string.find(reply.err, 'WRONGTYPE') then
    return redis.call(...)
  end
end

-- Remove the leases that have ended or been set aside.
for _ = 1, readNumber() do
  local lease = readField()
  for _ = 1, readNumber() do
    callOnSet('ZREM', readKey(), lease)
  end
end

-- Renew leases. A renewal writes a lease even if the server has lost it, since its work is still
-- running. The end of take.lua extends the TTL of each of the writtenSets.
local leaseExpiry = formatInt(now + leaseTTL)
local writtenSets = {}
for _ = 1, readNumber() do
  local lease = readField()
  for _ = 1, readNumber() do
    local leasesKey = readKey()
    if callOnSet('ZADD', leasesKey, leaseExpiry, lease) then
      writtenSets[leasesKey] = true
    end
  end
end

-- Apply resumes and pauses. A pause never shortens one that is in force. Each resume is recorded
-- for the other processes to poll. A longer retention reaches slower ones, and uses more memory.
local RESUME_RETENTION = 60000
for _ = 1, readNumber() do
  local pauseKey, name = readKey(), readName()
  local resume, duration = readNumber(), readNumber()
  if resume == 1 then
    redis.call('DEL', pauseKey)
    redis.call('ZREMRANGEBYSCORE', resumesKey, '-inf', formatInt(nowMicros - 1000 * RESUME_RETENTION))
    redis.call('ZADD', resumesKey, formatInt(nowMicros), name)
    extendTTL(resumesKey, RESUME_RETENTION)
  end
  if duration > 0 and redis.call('PTTL', pauseKey) < duration then
    redis.call('SET', pauseKey, '1', 'PX', formatInt(duration))
  end
end

-- Find what was resumed since this process's last call. Both ends of the range are open, which
-- leaves out the resumes that the process itself sent, in that call or in this one.
local resumedNames = {}
local sinceMicros = readField()
if sinceMicros ~= '0' then
  resumedNames = redis.call('ZRANGEBYSCORE', resumesKey, '(' .. sinceMicros, '(' .. formatInt(nowMicros))
end

-- List this process's leases, so that it can tell whether a failover lost or revived any.
local listedLeases = {}
for _ = 1, readNumber() do
  for _, lease in ipairs(callOnSet('ZRANGE', readKey(), 0, -1) or {}) do
    if string.sub(lease, 1, #process) == process then
      listedLeases[#listedLeases + 1] = lease
    end
  end
end
