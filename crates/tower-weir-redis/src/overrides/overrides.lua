-- One limit's shared overrides. `log` has each key under the revision of its latest change, so a reader asks only for
-- what lies beyond its cursor. A removed key stays there, and in `gone`, until too many have followed it.
local state, values, log, ends, gone = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local PAGE, MOST_GONE, PURGED_AT_ONCE = 500, 10000, 100

local held = redis.call('HMGET', state, 'format', 'epoch', 'revision', 'floor')
if held[1] then
  return redis.error_reply('FORMAT a later release keeps these overrides in a newer format; upgrade')
end
local epoch, revision, floor = held[2], tonumber(held[3]) or 0, tonumber(held[4]) or 0
local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local millis = math.floor(micros / 1000)

-- Lua would write 14 digits.
local function digits(number)
  return string.format('%.0f', number)
end

-- The cursor is the epoch, the revision at which the reader began, and the last one that it has read.
if ARGV[1] == 'read' then
  epoch = epoch or 'none'
  local its_epoch, began, after = string.match(ARGV[2], '^(%w+):(%d+):(%d+)$')
  began, after = tonumber(began) or 0, tonumber(after) or 0
  local known = math.max(began, after)
  local starts_over = its_epoch ~= epoch or known < floor or known > revision
  if starts_over then
    began, after = revision, 0
  end
  local entries, changes = {}, {}
  if after < revision then
    changes = redis.call('ZRANGEBYSCORE', log, '(' .. digits(after), '+inf', 'WITHSCORES', 'LIMIT', 0, PAGE)
  end
  for index = 1, #changes, 2 do
    local key = changes[index]
    local ends_at = tonumber(redis.call('ZSCORE', ends, key))
    local value = not (ends_at and ends_at <= millis) and redis.call('HGET', values, key)
    entries[#entries + 1] = { key, value, value and ends_at and ends_at - millis or 0 }
    after = tonumber(changes[index + 1])
  end
  local has_more = #entries == PAGE
  local cursor = epoch .. ':' .. digits(began) .. ':' .. digits(has_more and after or revision)
  return { cursor, starts_over and 1 or 0, has_more and 1 or 0, entries }
end

local key, value, lasts, most, new_epoch = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]

local function remove(removed, at)
  redis.call('HDEL', values, removed)
  redis.call('ZREM', ends, removed)
  redis.call('ZADD', gone, at, removed)
end

-- An expired key keeps its revision: whoever has read it knows its end, and whoever has not must still hear of it.
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', ends, '-inf', digits(millis), 'LIMIT', 0, PURGED_AT_ONCE)) do
  remove(expired, redis.call('ZSCORE', log, expired) or 0)
end

local is_known = redis.call('HEXISTS', values, key) == 1
if value ~= '' and not is_known and redis.call('HLEN', values) >= most then
  return 0
end
if value ~= '' or is_known then
  -- By the clock, so that a server which has lost its latest changes does not use their numbers again.
  revision = math.max(revision + 1, micros)
  redis.call('ZADD', log, digits(revision), key)
  if value == '' then
    remove(key, digits(revision))
  else
    redis.call('HSET', values, key, value)
    redis.call('ZREM', gone, key)
    if lasts > 0 then
      redis.call('ZADD', ends, digits(millis + lasts), key)
    else
      redis.call('ZREM', ends, key)
    end
  end
end

local surplus = redis.call('ZCARD', gone) - MOST_GONE
local oldest = surplus > 0 and redis.call('ZRANGE', gone, 0, surplus - 1, 'WITHSCORES') or {}
for index = 1, #oldest, 2 do
  redis.call('ZREM', gone, oldest[index])
  redis.call('ZREM', log, oldest[index])
  floor = math.max(floor, tonumber(oldest[index + 1]))
end
redis.call('HSET', state, 'epoch', epoch or new_epoch, 'revision', digits(revision), 'floor', digits(floor))
return 1
