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

-- A gate is a level of the fleet, or one host or group on it: a set of leases, a cap and
-- a line. mine counts this process's leases.
local function gate()
  local g = {}
  g.leases, g.line = key(), key()
  return g
end

-- load reads a gate. It counts the other processes in line: all that have a claim,
-- those that have waited for PATIENCE, and those of them that are ahead of this one.
-- It also notes the most tokens that one of the last two kinds waits for, and the range of
-- the caps in line.
local function load(g)
  g.count = redis.call('ZCARD', g.leases)
  if g.count > 0 then
    g.count = g.count - redis.call('ZREMRANGEBYSCORE', g.leases, '-inf', expired)
  end
  g.others, g.patient, g.ahead, g.last, g.lastOther = 0, 0, 0, 0, 0
  g.dearestPatient, g.dearest = 0, 0
  g.lowestCap, g.highestCap = math.huge, 0
  local entries, claims, needs = redis.call('HGETALL', g.line), {}, {}
  for i = 1, #entries, 2 do
    local who, joined, claim, need = entries[i], string.match(entries[i + 1], '(%d+) (%d+) ?(%d*)')
    needs[who] = tonumber(need) or 1
    joined, claim = tonumber(joined), tonumber(claim)
    if claim + LINGER < now then
      redis.call('HDEL', g.line, who)
    else
      g.last = math.max(g.last, joined)
      local cap = string.match(entries[i + 1], 'cap=(%d+)')
      if cap and who ~= process then
        g.lowestCap, g.highestCap = math.min(g.lowestCap, tonumber(cap)), math.max(g.highestCap, tonumber(cap))
      end
      if who == process then
        g.joined = joined
      elseif claim > now then
        g.others, g.lastOther = g.others + 1, math.max(g.lastOther, joined)
        claims[who] = now - joined >= PATIENCE and joined or nil
      end
    end
  end
  for who, joined in pairs(claims) do
    g.patient, g.dearestPatient = g.patient + 1, math.max(g.dearestPatient, needs[who])
    if not g.joined or joined < g.joined or joined == g.joined and who < process then
      g.ahead, g.dearest = g.ahead + 1, math.max(g.dearest, needs[who])
    end
  end
end

-- free returns how many slots a gate has for this process. Another with a higher cap could
-- keep the count above this one's for ever. Then the higher cap bounds the count, and this
-- process's cap bounds only its own share.
local function free(g)
  return math.max(g.cap - g.count, math.min(g.highestCap - g.count, g.cap - g.mine))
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
  local entry = digits(g.joined or now) .. ' ' .. digits(now + claimFor)
  if g.needed then
    entry = entry .. ' ' .. digits(g.needed)
  end
  redis.call('HSET', g.line, process, entry .. ' cap=' .. digits(g.cap))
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
  g.count, g.mine, g.ahead, g.dearest = g.count + 1, g.mine + 1, g.patient, g.dearestPatient
  if g.lowestCap < g.cap then -- An entry with no claim tells that process of this one's cap.
    g.joined = nil
    stand(g, 0)
  elseif g.joined then
    redis.call('HDEL', g.line, process)
    g.joined = nil
  end
end

-- A place is the gate of a host or a group, which also has a pause and a bucket. The pace
-- key holds the time at which the bucket will be full, less one interval. With no burst
-- and no cost, that is the time of the last start.
local function loadPlace(p)
  p.paused = redis.call('PTTL', p.pause) + 1
  if p.paused <= 0 then
    load(p)
    if p.interval > 0 then
      p.full = math.max(tonumber(redis.call('GET', p.pace) or -p.interval) + p.interval, micros)
    end
  end
end

-- tokensHeldBack returns how many must stay in a bucket for those ahead. That is at most
-- half of it, or it would overflow while they were on their way. But dearer work gets all
-- that it needs, or cheap work would starve it.
local function tokensHeldBack(p)
  local held = math.min(p.ahead * p.dearest, math.ceil(p.burst / 2))
  return math.max(held, p.dearest)
end

-- slotsHeldBack leaves half of a paced place's slots open, since most of its line may be
-- waiting for tokens. When slots are scarce, they still go to the first in line.
local function slotsHeldBack(p)
  return math.min(heldBack(p), p.interval > 0 and math.ceil(p.cap / 2) or p.cap)
end

-- tokenWait returns the milliseconds after which to ask for tokens that are due in short
-- microseconds, if none are held back.
local function tokenWait(p, short, held)
  local needsFull = p.needed + held >= p.burst
  local turn = short + (needsFull and p.ahead or held) * p.interval
  -- Those ahead may leave, so a wait that is only for them is short.
  local wait = math.min(turn / 1000, math.max(short / 1000, 0) + MAX_POLL + trip)
  if needsFull and wait > 0 then
    -- A full bucket earns nothing, so the next call aims to arrive just after it fills.
    wait = math.max(wait - 0.9 * (trip - 1), 1)
  end
  return math.ceil(wait)
end

-- placeWait returns 0 if a place has room, the text of its error, or when to ask again.
local function placeWait(p, cost)
  if not p.paused then
    local ok, err = pcall(loadPlace, p)
    p.err = not ok and (type(err) == 'table' and err.err or tostring(err))
  end
  if p.err or p.paused > 0 then
    return p.err or math.min(p.paused, ttl)
  end
  local room, wait = free(p) - slotsHeldBack(p), 0
  if p.interval > 0 then
    p.needed = math.min(cost, p.burst)
    local short = p.full - micros - (p.burst - p.needed) * p.interval
    local held = tokensHeldBack(p)
    if short + held * p.interval > 0 then
      room = 0
    end
    -- A dear claim is renewed often, lest it outlast its waiter.
    wait = math.min(tokenWait(p, short, held), p.needed > 1 and LINGER or ttl)
  end
  if room > 0 then
    return 0
  end
  if wait <= 0 then
    wait = poll(p)
  end
  stand(p, wait + GRACE)
  return wait
end

local function spend(p, cost)
  if p.interval > 0 then
    p.full = math.min(p.full + cost * p.interval, micros + CENTURY)
    local lasts = math.max(math.ceil((p.full - micros) / 1000), 1)
    redis.call('SET', p.pace, digits(p.full - p.interval), 'PX', digits(lasts))
  end
end

-- keepClaim is for a gate that had room, when another had none.
local function keepClaim(g, wait)
  if g and g.joined then
    stand(g, wait + GRACE)
  end
end

-- othersAt returns how many requests the fleet may have open at a host beside a new one, or 0
-- if this process has the host to itself. It allows for the load to double.
local function othersAt(host)
  if host.count <= host.mine and host.others == 0 then
    return 0
  end
  return math.min(2 * (host.count - 1 + host.others), math.max(host.cap, host.highestCap) - 1)
end

-- An answer is the text of an error, or a list of four numbers:
--   1. 0 for yes, or the milliseconds after which to ask again, negated if the fleet is full;
--   2. 1 if it is the group that is closed, and not the host;
--   3. the milliseconds that are left of its pause;
--   4. for a yes, othersAt.
local UNTRIED = {1, 0, 0, 0}

local function no(p, wait, ofGroup)
  return p.err or {wait, ofGroup, math.max(p.paused, 0), 0}
end

local function take(host, group, lease, cost)
  local level = host.level
  if group and group.wait then
    return no(group, group.wait, 1)
  end
  local wait = placeWait(host, cost)
  if wait ~= 0 then
    return no(host, wait, 0)
  end
  wait = group and placeWait(group, 1) or 0
  if wait ~= 0 then
    group.wait = wait
    keepClaim(host, math.min(tonumber(wait) or 0, MAX_POLL))
    return no(group, wait, 1)
  end
  if free(level) <= heldBack(level) then
    wait = poll(level)
    stand(level, wait + GRACE)
    keepClaim(host, wait)
    keepClaim(group, wait)
    return {-wait, 0, 0, 0}
  end
  grant(level, lease)
  grant(host, lease)
  spend(host, cost)
  if group then
    grant(group, lease)
    spend(group, 1)
  end
  return {0, 0, 0, othersAt(host)}
end

local levels, places = {}, {}

-- nextPlace reads a place, which is described only the first time, or returns nil for none.
local function nextPlace()
  local i = number()
  if i == 0 then
    return nil
  end
  local cap = number()
  if not places[i] then
    local p = gate()
    p.pause, p.pace, p.mine, p.level, p.burst, p.interval = key(), key(), number(), levels[number()], number(), number()
    places[i] = p
  end
  places[i].cap = cap
  return places[i]
end

local function takeLeases()
  local groups, answers = {}, {}
  for i = 1, number() do
    local level = gate()
    level.cap, level.mine, level.room = number(), number(), number()
    load(level)
    level.inUse, levels[i] = level.count > 0, level
  end
  for i = 1, number() do
    local host, group, cost, lease = nextPlace(), nextPlace(), number(), word()
    local level, answer = host.level, UNTRIED
    if level.inUse and redis.call('ZSCORE', level.leases, lease) then -- from an earlier run of this call
      answer = {0, 0, 0, host.cap - 1}
    elseif level.room > 0 and not host.denied then
      answer = take(host, group, lease, cost)
      host.denied = answer[1] ~= 0
    end
    answers[i] = answer
    if answer[1] == 0 then
      level.room = level.room - 1
    elseif type(answer) == 'table' and answer[1] < 0 then
      level.room, level.full = 0, true
    end
    if group then
      groups[group] = true
    end
  end
  -- A process keeps no claim on a slot that it could not use.
  for _, level in ipairs(levels) do
    if level.joined and not level.full then
      stand(level, 0)
    end
  end
  for group in pairs(groups) do
    if group.joined and not group.wait and not group.level.full then
      stand(group, 0)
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
