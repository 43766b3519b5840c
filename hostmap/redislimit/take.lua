-- This is the second half of the script. It follows exchange.lua and uses its locals. It grants
-- or denies new leases, and returns the script's reply.
--
-- Model. Each cap is a counting semaphore: a sorted set of leases, scored by their expiry. There
-- is one for each level of the fleet, and one for each lane, which is a host or a group on one
-- level. A request gets a lease in its level, its host and its group, or in none of them.
--
-- A lane can also be paused, and can have a token bucket. As in the generic cell rate algorithm
-- (GCRA), the bucket is stored as one timestamp, which each token spent moves on by one interval.
--
-- Nothing blocks on the server: a process that is denied is told when to ask again. One that has
-- just freed a slot would always be the first to ask for it, so each semaphore also has a waiting
-- line. That is a hash from a process to the time when it joined and the time when its claim
-- ends. While a claim lasts, the others may have to leave a slot and tokens for its process.
--
-- Input, continued from exchange.lua:
--   1. a list of levels: the keys of its leases and its line, its cap, how many leases this
--      process holds there, and how many more it can use
--   2. a list of requests: the host's lane and the group's (see readLane), the cost in tokens,
--      and the id for the lease
--
-- Output: the server's error if it is out of memory or else '', its time in microseconds,
-- resumedNames, listedLeases, and a decision for each request (none if it is out of memory).
-- A decision is the text of an error, or a list of four numbers:
--   1. 0 for a grant, or else the time after which to ask again, negated if the level is full
--   2. 1 if the denial is the group's, and not the host's
--   3. the time that is left of that host's or group's pause
--   4. for a grant, the result of estimateOthers

-- A slot is reserved for each process that has been in line for RESERVE_AFTER. Such a process is
-- called overdue. A shorter time is fairer, but leaves a slot unused at more of the hand-overs.
local RESERVE_AFTER = 50
-- These bound the wait before a process asks again for a full semaphore. Shorter waits fill a
-- freed slot sooner, and cost more calls.
local MIN_POLL, MAX_POLL = 2, 100
-- A claim lasts until CLAIM_GRACE after its process is due to ask again, which allows for the
-- round trip. A longer grace protects a late process, but wastes a slot on one that has left.
local CLAIM_GRACE = 100 + 2 * roundTrip
-- An entry keeps its place in line for ENTRY_LINGER after its claim ends. A longer time lets a
-- slower process keep its place, and leaves more stale entries to read.
local ENTRY_LINGER = math.min(leaseTTL, 1000)
-- This bounds a bucket's debt, so that its timestamp stays exact in floating point.
local CENTURY_MICROS = 100 * 365 * 86400 * 1000000
local nowText = formatInt(now)

-- readSemaphore reads a semaphore's keys from the input. Its callers add the fields cap, which is
-- the cap as this process has it, and held, which counts this process's leases.
local function readSemaphore()
  local sem = {}
  sem.leasesKey, sem.lineKey = readKey(), readKey()
  return sem
end

-- loadSemaphore drops a semaphore's expired leases and stale entries, and sums up the rest. It
-- sets joined to the time when this process joined the line, if it is in it.
local function loadSemaphore(sem)
  sem.count = redis.call('ZCARD', sem.leasesKey) -- the leases of the whole fleet
  if sem.count > 0 then
    sem.count = sem.count - redis.call('ZREMRANGEBYSCORE', sem.leasesKey, '-inf', nowText)
  end
  sem.claimants = 0 -- the other processes whose claims have not ended
  sem.overdue = 0 -- the claimants that have waited for RESERVE_AFTER
  sem.ahead = 0 -- the overdue claimants that are ahead of this process
  sem.maxTokensOverdue, sem.maxTokensAhead = 0, 0 -- the most tokens that one of each kind needs
  sem.lastJoin, sem.lastClaimantJoin = 0, 0 -- the latest join of any entry, and of a claimant
  sem.lowestCap, sem.highestCap = math.huge, 0 -- the range of the other processes' caps

  local entries = redis.call('HGETALL', sem.lineKey)
  local overdueJoins, tokensNeeded = {}, {}
  for i = 1, #entries, 2 do
    local owner, entry = entries[i], entries[i + 1]
    local joined, claimEnd, tokens = string.match(entry, '(%d+) (%d+) ?(%d*)')
    joined, claimEnd = tonumber(joined), tonumber(claimEnd)
    if claimEnd + ENTRY_LINGER < now then
      redis.call('HDEL', sem.lineKey, owner)
    else
      sem.lastJoin = math.max(sem.lastJoin, joined)
      local cap = string.match(entry, 'cap=(%d+)')
      if cap and owner ~= process then
        sem.lowestCap = math.min(sem.lowestCap, tonumber(cap))
        sem.highestCap = math.max(sem.highestCap, tonumber(cap))
      end
      if owner == process then
        sem.joined = joined
      elseif claimEnd > now then
        sem.claimants = sem.claimants + 1
        sem.lastClaimantJoin = math.max(sem.lastClaimantJoin, joined)
        if now - joined >= RESERVE_AFTER then
          overdueJoins[owner] = joined
          tokensNeeded[owner] = tonumber(tokens) or 1
        end
      end
    end
  end
  -- This needs a second pass, since this process's own entry may have come last.
  for owner, joined in pairs(overdueJoins) do
    sem.overdue = sem.overdue + 1
    sem.maxTokensOverdue = math.max(sem.maxTokensOverdue, tokensNeeded[owner])
    local isAhead = not sem.joined or joined < sem.joined or (joined == sem.joined and owner < process)
    if isAhead then
      sem.ahead = sem.ahead + 1
      sem.maxTokensAhead = math.max(sem.maxTokensAhead, tokensNeeded[owner])
    end
  end
end

-- freeSlots returns how many slots are free for this process, before any are reserved. Caps can
-- differ, as during a rollout, and a process with a higher cap could keep the count above this
-- one's cap for ever. So the higher cap then bounds the count, and this process's cap bounds only
-- its own leases.
local function freeSlots(sem)
  return math.max(sem.cap - sem.count, math.min(sem.highestCap - sem.count, sem.cap - sem.held))
end

-- reserveSlots returns how many free slots this process must leave for others. Usually that is
-- one for each overdue process ahead of it.
--
-- A process that holds its equal share or more yields to every claimant, overdue or not. A rival
-- that gets a slot on every round trip never becomes overdue, so uneven shares would otherwise
-- last. The process gives up about half of its excess each time, since the others may not want
-- it all. It also moves to the back of the line, or the others would leave the slot for it.
local function reserveSlots(sem)
  local excess = sem.held - sem.cap / (sem.claimants + 1)
  if sem.claimants == 0 or excess < 0 then
    return sem.ahead
  end
  if sem.joined and sem.joined <= sem.lastClaimantJoin and sem.count < sem.cap then
    sem.joined = math.max(now, sem.lastJoin + 1)
  end
  return sem.claimants + math.floor(excess)
end

-- writeClaim puts this process in line, or keeps its place, with a claim that lasts for duration.
-- A duration of 0 leaves an entry for which nothing is reserved.
local function writeClaim(sem, duration)
  local entry = formatInt(sem.joined or now) .. ' ' .. formatInt(now + duration)
  if sem.tokensNeeded then
    entry = entry .. ' ' .. formatInt(sem.tokensNeeded)
  end
  redis.call('HSET', sem.lineKey, process, entry .. ' cap=' .. formatInt(sem.cap))
  extendTTL(sem.lineKey, duration + ENTRY_LINGER)
end

-- renewClaim keeps this process's place at a semaphore that had room, when another semaphore
-- denied the request. It does nothing if sem is nil, or if the process is not in its line.
local function renewClaim(sem, wait)
  if sem and sem.joined then
    writeClaim(sem, wait + CLAIM_GRACE)
  end
end

-- pollDelay returns when to ask again for a full semaphore. The delay is shortest at the head of
-- a line that is moving. A process that was served and has more work joins the line again, so the
-- latest join shows when the line last moved.
local function pollDelay(sem)
  local sinceMoved = sem.joined and now - sem.lastJoin or 0
  return math.ceil(math.min(math.max(sinceMoved / 4, MIN_POLL) * (sem.ahead + 1), MAX_POLL))
end

-- grant adds a lease to a semaphore. This process loses its place in line, so every overdue
-- process is ahead of its next request.
local function grant(sem, lease)
  redis.call('ZADD', sem.leasesKey, leaseExpiry, lease)
  writtenSets[sem.leasesKey] = true
  sem.count = sem.count + 1
  sem.held = sem.held + 1
  sem.ahead = sem.overdue
  sem.maxTokensAhead = sem.maxTokensOverdue
  if sem.lowestCap < sem.cap then
    -- A process with a lower cap needs to see this one's in freeSlots, so an entry is left for it.
    sem.joined = nil
    writeClaim(sem, 0)
  elseif sem.joined then
    redis.call('HDEL', sem.lineKey, process)
    sem.joined = nil
  end
end

-- loadLane loads a lane's pause and, unless it is paused, its semaphore and its bucket. The
-- bucket's interval and fullAt are in microseconds. Its key stores fullAt less one interval,
-- which with no burst and no cost is the time of the last start.
local function loadLane(lane)
  lane.pauseLeft = redis.call('PTTL', lane.pauseKey) + 1 -- not positive if there is no pause
  if lane.pauseLeft <= 0 then
    loadSemaphore(lane)
    if lane.interval > 0 then
      local stored = tonumber(redis.call('GET', lane.bucketKey) or -lane.interval)
      lane.fullAt = math.max(stored + lane.interval, nowMicros)
    end
  end
end

-- reserveTokens returns how many tokens must stay in a bucket for the processes ahead. That is
-- at most half of the bucket, or it would overflow before they came back. But the costliest of
-- their requests always has all its tokens reserved, or cheap requests would starve it.
local function reserveTokens(lane)
  local reserved = math.min(lane.ahead * lane.maxTokensAhead, math.ceil(lane.burst / 2))
  return math.max(reserved, lane.maxTokensAhead)
end

-- reserveLaneSlots is reserveSlots for a lane. With a bucket, it reserves at most half of the cap,
-- since most of the line may be waiting for tokens and not for slots. When slots are scarce, they
-- still go to the first in line.
local function reserveLaneSlots(lane)
  local most = lane.interval > 0 and math.ceil(lane.cap / 2) or lane.cap
  return math.min(reserveSlots(lane), most)
end

-- tokenDelay returns when to ask again for tokens, or a number that is not positive if there is
-- no need to wait. dueInMicros is when the bucket would have enough if none were reserved.
local function tokenDelay(lane, dueInMicros, reserved)
  local needsFullBucket = lane.tokensNeeded + reserved >= lane.burst
  local tokensBefore = needsFullBucket and lane.ahead or reserved
  local turnInMicros = dueInMicros + tokensBefore * lane.interval
  -- The processes ahead may leave, so the part of the wait that is for them is kept short.
  local wait = math.min(turnInMicros / 1000, math.max(dueInMicros / 1000, 0) + MAX_POLL + roundTrip)
  if needsFullBucket and wait > 0 then
    -- A full bucket gains no tokens, so arriving late loses rate. The process asks early by most
    -- of a round trip, so that its call arrives just after the bucket fills.
    wait = math.max(wait - 0.9 * (roundTrip - 1), 1)
  end
  return math.ceil(wait)
end

-- checkLane returns 0 if a lane allows a request of this cost now. Otherwise it returns the text
-- of the lane's error, or the time after which to ask again. If the lane lacks a slot or tokens,
-- it also puts this process in line.
local function checkLane(lane, cost)
  if not lane.pauseLeft then
    -- A key of the wrong type must fail only its own lane.
    local ok, err = pcall(loadLane, lane)
    lane.err = not ok and (errorOf(err) or tostring(err))
  end
  if lane.err then
    return lane.err
  end
  if lane.pauseLeft > 0 then
    return math.min(lane.pauseLeft, leaseTTL)
  end
  local allowed = freeSlots(lane) > reserveLaneSlots(lane)
  local wait = 0
  if lane.interval > 0 then
    -- A cost above the burst needs only a full bucket, and leaves it in debt.
    lane.tokensNeeded = math.min(cost, lane.burst)
    local dueInMicros = lane.fullAt - nowMicros - (lane.burst - lane.tokensNeeded) * lane.interval
    local reserved = reserveTokens(lane)
    if dueInMicros + reserved * lane.interval > 0 then
      allowed = false
    end
    -- A claim that reserves many tokens is renewed often, so that it expires soon after its
    -- waiter leaves.
    local maxWait = lane.tokensNeeded > 1 and ENTRY_LINGER or leaseTTL
    wait = math.min(tokenDelay(lane, dueInMicros, reserved), maxWait)
  end
  if allowed then
    return 0
  end
  if wait <= 0 then
    wait = pollDelay(lane)
  end
  writeClaim(lane, wait + CLAIM_GRACE)
  return wait
end

-- spendTokens takes tokens from a lane's bucket, if it has one. The key expires when the bucket is
-- full again, since a missing key means a full bucket.
local function spendTokens(lane, cost)
  if lane.interval > 0 then
    lane.fullAt = math.min(lane.fullAt + cost * lane.interval, nowMicros + CENTURY_MICROS)
    local ttl = math.max(math.ceil((lane.fullAt - nowMicros) / 1000), 1)
    redis.call('SET', lane.bucketKey, formatInt(lane.fullAt - lane.interval), 'PX', formatInt(ttl))
  end
end

-- estimateOthers returns how many requests the fleet may have open at a host beside the one just
-- granted, or 0 if this process has the host to itself. It allows for the load to double.
local function estimateOthers(host)
  if host.count <= host.held and host.claimants == 0 then
    return 0
  end
  return math.min(2 * (host.count - 1 + host.claimants), math.max(host.cap, host.highestCap) - 1)
end

-- denial returns the decision for a request that a lane did not allow. byGroup is 0 or 1.
local function denial(lane, wait, byGroup)
  return lane.err or {wait, byGroup, math.max(lane.pauseLeft, 0), 0}
end

-- tryLease returns the decision for one request, whose group may be nil. It checks every
-- semaphore before it grants in any, so the lease is taken in all or in none.
local function tryLease(host, group, lease, cost)
  local level = host.level
  if group and group.deniedWait then -- The group has denied an earlier request of this call.
    return denial(group, group.deniedWait, 1)
  end
  local wait = checkLane(host, cost)
  if wait ~= 0 then
    return denial(host, wait, 0)
  end
  wait = group and checkLane(group, 1) or 0
  if wait ~= 0 then
    group.deniedWait = wait
    renewClaim(host, math.min(tonumber(wait) or 0, MAX_POLL)) -- wait may be an error's text.
    return denial(group, wait, 1)
  end
  if freeSlots(level) <= reserveSlots(level) then
    wait = pollDelay(level)
    writeClaim(level, wait + CLAIM_GRACE)
    renewClaim(host, wait)
    renewClaim(group, wait)
    return {-wait, 0, 0, 0}
  end
  grant(level, lease)
  grant(host, lease)
  spendTokens(host, cost)
  if group then
    grant(group, lease)
    spendTokens(group, 1)
  end
  return {0, 0, 0, estimateOthers(host)}
end

local levels, lanes = {}, {}

-- readLane reads a lane from the input: its index, or 0 for none, and then its cap. The rest
-- follows only where the lane first appears. The cap comes every time, because limiters that
-- share a call may have different caps.
local function readLane()
  local index = readNumber()
  if index == 0 then
    return nil
  end
  local cap = readNumber()
  local lane = lanes[index]
  if not lane then
    lane = readSemaphore()
    lane.pauseKey, lane.bucketKey = readKey(), readKey()
    lane.held = readNumber()
    lane.level = levels[readNumber()]
    lane.burst, lane.interval = readNumber(), readNumber()
    lanes[index] = lane
  end
  lane.cap = cap
  return lane
end

-- A request is not tried if its level has no room left, or if its host was denied earlier in
-- this call. Its decision is a denial with the shortest wait.
local NOT_TRIED = {1, 0, 0, 0}

-- takeLeases reads the levels and the requests, and returns a decision for each request.
local function takeLeases()
  for i = 1, readNumber() do
    local level = readSemaphore()
    level.cap, level.held, level.room = readNumber(), readNumber(), readNumber()
    loadSemaphore(level)
    level.hadLeases = level.count > 0
    levels[i] = level
  end
  local groups, decisions = {}, {}
  for i = 1, readNumber() do
    local host, group = readLane(), readLane()
    local cost, lease = readNumber(), readField()
    local level = host.level
    local decision = NOT_TRIED
    if level.hadLeases and redis.call('ZSCORE', level.leasesKey, lease) then
      -- The client has resent this call, and the earlier run granted the lease.
      decision = {0, 0, 0, host.cap - 1}
    elseif level.room > 0 and not host.denied then
      decision = tryLease(host, group, lease, cost)
      host.denied = decision[1] ~= 0 -- Indexing an error's text gives nil, so that counts too.
    end
    decisions[i] = decision
    if decision[1] == 0 then
      level.room = level.room - 1
    elseif type(decision) == 'table' and decision[1] < 0 then
      level.room = 0
      level.full = true
    end
    if group then
      groups[group] = true
    end
  end
  -- If a level or a group was not what blocked this process, a slot reserved there would go
  -- unused. So the process ends its claim, and keeps only its place in line.
  for _, level in ipairs(levels) do
    if level.joined and not level.full then
      writeClaim(level, 0)
    end
  end
  for group in pairs(groups) do
    if group.joined and not group.deniedWait and not group.level.full then
      writeClaim(group, 0)
    end
  end
  return decisions
end

local decisions = {}
if outOfMemory == '' then
  decisions = takeLeases()
end
for leasesKey in pairs(writtenSets) do
  extendTTL(leasesKey, leaseTTL)
end
return {outOfMemory, formatInt(nowMicros), resumedNames, listedLeases, decisions}
