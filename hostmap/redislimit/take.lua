-- Takes a lease. Returns 0 for yes, or the milliseconds after which to ask
-- again: positive if the host is closed, and negative if the fleet is full.
local fleet, host, fleetLine, hostLine, pause, pace = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]
local lease, process, ttl = ARGV[1], ARGV[2], tonumber(ARGV[3])
local global, limit, interval = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])

-- A process that has just freed a slot would always be first to ask for it. So
-- refused processes stand in line, and a slot is held back for each that has
-- waited for PATIENCE. Doing that at once would idle a slot at every hand-over.
local PATIENCE, MIN_POLL, MAX_POLL = 50, 2, 100
-- A process claims a slot until GRACE after it is due back, which allows for its
-- round trip, and keeps its place for LINGER after that.
local GRACE, LINGER = 100 + 2 * ARGV[7], math.min(ttl, 1000)

-- Some servers would write a large number with an exponent.
local function digits(n)
  return string.format('%.0f', n)
end

local crowded = redis.call('EXISTS', fleetLine, hostLine, pause, pace) > 0

local function count(leases, cap)
  local n = redis.call('ZCARD', leases)
  if n >= cap or crowded and n > 0 then
    return n - redis.call('ZREMRANGEBYSCORE', leases, '-inf', now)
  end
  return n
end

-- standing returns when this process joined a line, if it did, how many have a
-- claim before it, and when the last one joined.
local function standing(line)
  if not crowded then
    return nil, 0, 0
  end
  local entries, claims, mine, last = redis.call('HGETALL', line), {}, nil, 0
  for i = 1, #entries, 2 do
    local who, joined, claim = entries[i], string.match(entries[i + 1], '(%d+) (%d+)')
    joined, claim = tonumber(joined), tonumber(claim)
    if claim + LINGER < now then
      redis.call('HDEL', line, who)
    else
      last = math.max(last, joined)
      if who == process then
        mine = joined
      elseif claim > now and now - joined >= PATIENCE then
        claims[who] = joined
      end
    end
  end
  local ahead = 0
  for who, joined in pairs(claims) do
    if not mine or joined < mine or joined == mine and who < process then
      ahead = ahead + 1
    end
  end
  return mine, ahead, last
end

local function stand(line, joined, claimFor)
  redis.call('HSET', line, process, digits(joined or now) .. ' ' .. digits(now + claimFor))
  keep(line, digits(claimFor + LINGER))
end

-- poll is short at the head of a line that moves. A served process with more to
-- do joins again, so the last joining tells when it last moved.
local function poll(joined, ahead, last)
  local still = joined and now - last or 0
  return math.ceil(math.min(math.max(still / 4, MIN_POLL) * (ahead + 1), MAX_POLL))
end

local inFleet, inHost = count(fleet, global), count(host, limit)

-- A client sends a script again when the reply is lost.
if (crowded or inFleet >= global or inHost >= limit) and redis.call('ZSCORE', host, lease) then
  return 0
end

local hostJoined, hostAhead, hostLast = standing(hostLine)
local fleetJoined, fleetAhead, fleetLast = standing(fleetLine)
local room, paused, paced = limit - inHost, 0, 0
if crowded then
  paused = redis.call('PTTL', pause) + 1
end
if interval > 0 then
  room = math.min(room, 1)
  paced = math.ceil((tonumber(redis.call('GET', pace) or -interval) + interval - micros) / 1000)
end

if paused > 0 or paced > 0 or room <= hostAhead then
  local wait = math.min(math.max(paused, paced), ttl)
  if wait <= 0 then
    wait = poll(hostJoined, hostAhead, hostLast)
  end
  if paused <= 0 then
    stand(hostLine, hostJoined, wait + GRACE)
  end
  if fleetJoined then -- no claim on a global slot that it could not use
    stand(fleetLine, fleetJoined, 0)
  end
  return wait
end

if global - inFleet <= fleetAhead then
  local wait = poll(fleetJoined, fleetAhead, fleetLast)
  stand(fleetLine, fleetJoined, wait + GRACE)
  if hostJoined then
    stand(hostLine, hostJoined, wait + GRACE)
  end
  return -wait
end

local function grant(leases, held, line, joined)
  redis.call('ZADD', leases, now + ttl, lease)
  if held == 0 then
    redis.call('PEXPIRE', leases, ARGV[3])
  else
    keep(leases, ARGV[3])
  end
  if joined then
    redis.call('HDEL', line, process)
  end
end

grant(fleet, inFleet, fleetLine, fleetJoined)
grant(host, inHost, hostLine, hostJoined)
if interval > 0 then
  redis.call('SET', pace, digits(micros), 'PX', digits(math.ceil(interval / 1000)))
end
return 0
