-- Every operation of a backlog. ARGV[1] names one, and the rest are its arguments.
-- The reply is {revision, waiting, dead, bytes, answer}.

local line, dead, dead_ids, state, lead = unpack(KEYS)

-- Only a later release writes this field, to keep this one away.
if redis.call('HEXISTS', state, 'format') == 1 then
  return redis.error_reply('FORMAT a later release keeps this backlog in a newer format; upgrade')
end

local function count(field)
  return tonumber(redis.call('HGET', state, field)) or 0
end

-- Scripts have no rollback, so a key of the wrong type must fail here, before any write.
local waiting, buried, bytes = redis.call('XLEN', line), redis.call('ZCARD', dead_ids), count('bytes')
redis.call('HLEN', dead)

local function changed(added_bytes)
  redis.call('HINCRBY', state, 'revision', 1)
  redis.call('HSET', state, 'bytes', string.format('%d', math.max(bytes + added_bytes, 0)))
end

local function append(id, payload)
  redis.call('XADD', line, '*', 'id', id, 'job', payload)
end

local function first_between(low, high)
  local entry = redis.call('XRANGE', line, low, high, 'COUNT', 1)[1]
  return entry and { entry[1], entry[2][2], entry[2][4] }
end

local function take_waiting(position)
  local job = first_between(position, position)
  if not job then return end
  redis.call('XDEL', line, position)
  return job[2], job[3]
end

local function take_dead(id)
  local payload = redis.call('HGET', dead, id)
  redis.call('HDEL', dead, id, id .. ':reason')
  -- Counted here: in a migrating slot, a set that has just vanished cannot be read.
  buried = buried - redis.call('ZREM', dead_ids, id)
  return payload
end

local operations = {}

function operations.look() end

-- Answers with the limit that stands in the way, if one does.
function operations.push(id, payload, max_jobs, max_bytes)
  if waiting + buried >= tonumber(max_jobs) then return 'max_jobs' end
  if bytes + #payload > tonumber(max_bytes) then return 'max_bytes' end
  append(id, payload)
  changed(#payload)
end

function operations.lead(instance, milliseconds)
  if (redis.call('GET', lead) or instance) ~= instance then return 0 end
  redis.call('SET', lead, instance, 'PX', milliseconds)
  return 1
end

function operations.resign(instance)
  if redis.call('GET', lead) == instance then redis.call('DEL', lead) end
end

function operations.next(low)
  return first_between(low, '+')
end

function operations.complete(position)
  local id, payload = take_waiting(position)
  if id then changed(-#payload) end
end

function operations.bury(position, reason)
  local id, payload = take_waiting(position)
  if not id then return end
  redis.call('HSET', dead, id, payload, id .. ':reason', reason)
  buried = buried + redis.call('ZADD', dead_ids, 0, id)
  changed(0)
end

function operations.dead_letters(low, limit)
  local letters = {}
  for index, id in ipairs(redis.call('ZRANGE', dead_ids, low, '+', 'BYLEX', 'LIMIT', 0, limit)) do
    letters[index] = { id, unpack(redis.call('HMGET', dead, id, id .. ':reason')) }
  end
  return letters
end

function operations.retry(id)
  local payload = take_dead(id)
  if not payload then return 0 end
  append(id, payload)
  changed(0)
  return 1
end

function operations.discard(id)
  local payload = take_dead(id)
  if not payload then return 0 end
  changed(-#payload)
  return 1
end

local answer = operations[ARGV[1]](unpack(ARGV, 2))
return { count('revision'), redis.call('XLEN', line), buried, count('bytes'), answer or false }
