-- This follows exchange.lua. It takes leases, and returns the reply.

-- A process that has just freed a slot would always be first to ask for it. So
-- refused processes stand in line, and a slot is held back for each that has
-- waited for PATIENCE. Doing that at once would idle a slot at every hand-over.
local PATIENCE, MIN_POLL, MAX_POLL = 50, 2, 100
-- A process claims a slot until GRACE after it is due back, which allows for its
-- round trip, and keeps its place for LINGER after that.
local GRACE, LINGER = 100 + 2 * trip, math.min(ttl, 1000)
local CENTURY = 100 * 365 * 86400 * 1000000
local expired = digits(now)

-- A gate is a level of the fleet, or one host on it: a set of leases, a cap and
-- a line. mine counts this process's leases.
local function gate(cap, mine)
  return {leases = key(), line = key(), cap = cap, mine = mine}
end

-- load reads a gate. It counts the other processes in line: all that have a claim,
-- those that have waited for PATIENCE, and those of them that are ahead of this one.
local function load(g)
  g.count = redis.call('ZCARD', g.leases)
  if g.count > 0 then
    g.count = g.count - redis.call('ZREMRANGEBYSCORE', g.leases, '-inf', expired)
  end
  g.others, g.patient, g.ahead, g.last, g.lastOther = 0, 0, 0, 0, 0
  local entries, claims = redis.call('HGETALL', g.line), {}
  for i = 1, #entries, 2 do
    local who, joined, claim = entries[i], string.match(entries[i + 1], '(%d+) (%d+)')
    joined, claim = tonumber(joined), tonumber(claim)
    if claim + LINGER < now then
      redis.call('HDEL', g.line, who)
    else
      g.last = math.max(g.last, joined)
      if who == process then
        g.joined = joined
      elseif claim > now then
        g.others, g.lastOther = g.others + 1, math.max(g.lastOther, joined)
        claims[who] = now - joined >= PATIENCE and joined or nil
      end
    end
  end
  for who, joined in pairs(claims) do
    g.patient = g.patient + 1
    if not g.joined or joined < g.joined or joined == g.joined and who < process then
      g.ahead = g.ahead + 1
    end
  end
end

-- heldBack returns how many of a gate's free slots are for others. A process that
-- has its equal share gives way at once: one that is served on every round trip
-- never waits for PATIENCE, and the shares would stay as they first fell. It gives
-- up about half of its excess each time, since the others may not want it all.
local function heldBack(g)
  local excess = g.mine - g.cap / (g.others + 1)
  if g.others == 0 or excess < 0 then
    return g.ahead
  end
  -- It must give up its place in line as well, or the others would leave it the slot.
  if g.joined and g.joined <= g.lastOther and g.count < g.cap then
    g.joined = math.max(now, g.last + 1)
  end
  return g.others + math.floor(excess)
end

local function stand(g, claimFor)
  redis.call('HSET', g.line, process, digits(g.joined or now) .. ' ' .. digits(now + claimFor))
  keep(g.line, claimFor + LINGER)
end

-- poll is short at the head of a line that moves. A served process with more to
-- do joins again, so the last joining tells when it last moved.
local function poll(g)
  local still = g.joined and now - g.last or 0
  return math.ceil(math.min(math.max(still / 4, MIN_POLL) * (g.ahead + 1), MAX_POLL))
end

local function grant(g, lease)
  redis.call('ZADD', g.leases, expiry, lease)
  written[g.leases] = true
  g.count, g.mine, g.ahead = g.count + 1, g.mine + 1, g.patient
  if g.joined then
    redis.call('HDEL', g.line, process)
    g.joined = nil
  end
end

-- The pace key holds the time at which the host's bucket will be full, less one
-- interval. With no burst and no cost, that is the time of the last start.
local function loadHost(h)
  load(h)
  if h.interval > 0 then
    h.full = math.max(tonumber(redis.call('GET', h.pace) or -h.interval) + h.interval, micros)
  end
end

-- hostWait returns 0 if the host has room, or else when to ask again.
local function hostWait(h, cost)
  local room, wait = h.cap - h.count - heldBack(h), 0
  if h.interval > 0 then
    local needed = math.min(cost, h.burst)
    local spare = (h.burst - needed) * h.interval - (h.full - micros)
    -- The whole bucket is held for those ahead, or cheap work would starve dear work.
    -- So a dear claim is renewed often, lest it outlast its waiter.
    if spare < 0 or h.ahead > 0 then
      room = 0
    end
    wait = math.min(math.ceil(-spare / 1000), needed > 1 and LINGER or ttl)
  end
  if room > 0 then
    return 0
  end
  if wait <= 0 then
    wait = poll(h)
  end
  stand(h, wait + GRACE)
  return wait
end

local function spend(h, cost)
  if h.interval > 0 then
    h.full = math.min(h.full + cost * h.interval, micros + CENTURY)
    local lasts = math.max(math.ceil((h.full - micros) / 1000), 1)
    redis.call('SET', h.pace, digits(h.full - h.interval), 'PX', digits(lasts))
  end
end

-- take returns 0 for yes, the text of the host's error, or the milliseconds after
-- which to ask again: positive if the host is closed, negative if the fleet is full.
local function take(h, lease, cost)
  local level = h.level
  if not h.count then
    local paused = redis.call('PTTL', h.pause) + 1
    if paused > 0 then
      return math.min(paused, ttl)
    end
    local ok, err = pcall(loadHost, h)
    if not ok then
      return type(err) == 'table' and err.err or tostring(err)
    end
    h.maybeSent = h.count > 0
  end
  -- If this script has run before, it granted a host's first few.
  h.maybeSent = h.maybeSent and redis.call('ZSCORE', h.leases, lease)
  if h.maybeSent then
    return 0
  end

  local wait = hostWait(h, cost)
  if wait > 0 then
    return wait
  end
  if level.cap - level.count <= heldBack(level) then
    wait = poll(level)
    stand(level, wait + GRACE)
    if h.joined then
      stand(h, wait + GRACE)
    end
    return -wait
  end
  grant(level, lease)
  grant(h, lease)
  spend(h, cost)
  return 0
end

-- takeLeases answers a request that it does not try with 1.
local function takeLeases()
  local levels, hosts, answers = {}, {}, {}
  for i = 1, number() do
    levels[i] = gate(global, number())
    levels[i].room = number()
    load(levels[i])
  end
  for i = 1, number() do
    local h = gate(number(), number())
    h.pause, h.pace, h.level, h.interval, h.burst = key(), key(), levels[number()], number(), number()
    hosts[i] = h
  end
  for i = 1, number() do
    local h, lease, cost = hosts[number()], text(), number()
    local level = h.level
    answers[i] = 1
    if level.room > 0 and not h.denied then
      answers[i] = take(h, lease, cost)
      h.denied = answers[i] ~= 0
      if not h.denied then
        level.room = level.room - 1
      elseif type(answers[i]) == 'number' and answers[i] < 0 then
        level.room, level.full = 0, true
      end
    end
    -- Whatever the answer is now, an earlier run of this call may have granted it.
    if answers[i] ~= 0 and level.count > 0 and redis.call('ZSCORE', level.leases, lease) then
      answers[i], level.room = 0, level.room - 1
    end
  end
  for _, level in ipairs(levels) do
    if level.joined and not level.full then -- no claim on a slot that it could not use
      stand(level, 0)
    end
  end
  return answers
end

local answers = {}
if outOfMemory == '' then
  answers = takeLeases()
end
for leases in pairs(written) do
  keep(leases, ttl)
end
return {outOfMemory, digits(micros), resumed, listed, answers}
