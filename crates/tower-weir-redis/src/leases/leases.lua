-- Does one batch of releases, renewals and claims. Running it twice does no harm.
--
-- KEYS[1] is a sorted set with all that one limit has, so neither eviction nor a migrating slot can part a lease from
-- its counts. A lease is scored by the Unix millisecond at which it expires, and a count by its negative.
--
-- ARGV has the lease time in milliseconds, the numbers of releases and of renewals, those leases, and then for each
-- claim its lease, its limit and its key's limit. The reply has a letter for each claim. It is nil if nothing was done
-- because more expired leases must be cleared first.

local set, TOTAL, MOST_CLEARED, LINGER_MILLIS = KEYS[1], 'total', 1000, 1000

if redis.call('ZSCORE', set, 'format') then
  return redis.error_reply('ERR these leases are in a newer format than this release reads; upgrade')
end

local function integer(number) return string.format('%d', number) end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local expiry = integer(now + ARGV[1])

local counts, changed, is_extended = {}, {}, false

local function count(name)
  counts[name] = counts[name] or -(redis.call('ZSCORE', set, name) or 0)
  return counts[name]
end

-- A lease is `lease:`, 32 hex digits, and then the name of its key's count, if it has a key.
local function key_of(lease) return #lease > 39 and string.sub(lease, 40) end

local function add(lease, change)
  counts[TOTAL], changed[TOTAL] = count(TOTAL) + change, true
  local key = key_of(lease)
  if key then counts[key], changed[key] = count(key) + change, true end
end

local function release(lease)
  if redis.call('ZREM', set, lease) == 1 then add(lease, -1) end
end

local function renew(lease)
  is_extended = true
  if redis.call('ZADD', set, expiry, lease) == 1 then add(lease, 1) end
end

local function claim(lease, limit, limit_per_key)
  local key = key_of(lease)
  local refusal = key and count(key) >= limit_per_key and 'K' or count(TOTAL) >= limit and 'F'
  if refusal and not redis.call('ZSCORE', set, lease) then return refusal end
  renew(lease)
  return 'G'
end

local function run_batch()
  local first_renewal = 4 + ARGV[2]
  local first_claim, outcomes = first_renewal + ARGV[3], {}
  for at = 4, first_renewal - 1 do release(ARGV[at]) end
  for at = first_renewal, first_claim - 1 do renew(ARGV[at]) end
  for at = first_claim, #ARGV, 3 do
    outcomes[#outcomes + 1] = claim(ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2]))
  end
  return table.concat(outcomes)
end

local expired = redis.call('ZRANGEBYSCORE', set, '(0', integer(now), 'LIMIT', 0, MOST_CLEARED)
for _, lease in ipairs(expired) do release(lease) end
local reply = #expired < MOST_CLEARED and run_batch()

for name in pairs(changed) do
  -- The total stays at 0, because a node that the slot is leaving could not make the set anew.
  if counts[name] > 0 or name == TOTAL then
    redis.call('ZADD', set, integer(-counts[name]), name)
  else
    redis.call('ZREM', set, name)
  end
end
if is_extended then
  -- Another instance may give its leases longer.
  local last_expiry = redis.call('ZRANGE', set, -1, -1, 'WITHSCORES')[2]
  redis.call('PEXPIRE', set, integer(last_expiry - now + LINGER_MILLIS))
end
return reply
