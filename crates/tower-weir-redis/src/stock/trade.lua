-- Every call of an open sale, on one server. Times are microseconds on the server's clock.
-- KEYS: sale, winners, holds. ARGV: mark, the highest version that the caller has seen, call, its arguments.
-- Replies with {version, numbers, buyers}; a negative version is a refusal.
-- IS_AWAITED, which is set before this text, says that the caller goes on to wait for replicas.
--
-- Redis refuses a script for lack of memory only at its first write, so a call takes effect whole or not at all.
local sale, winners, holds = KEYS[1], KEYS[2], KEYS[3]
local MISSING, BEHIND = -1, -2
local SHORT, TICKET, FROZEN = 0, 1, 2
local ADDED, REPEATED, OTHER_QUANTITY, TOO_OFTEN, TOO_MANY = 0, 1, 2, 3, 4
local MAX_LEASE, EXPIRY_BATCH, PAGE, MAX_GIFT = 1000000, 200, 2000, 1000000

local function text(number) return string.format('%d', number) end

local stored =
  redis.call('HMGET', sale, 'mark', 'halted', 'version', 'left', 'issued', 'live', 'leased', 'frozen', 'format')
if stored[9] then return redis.error_reply('FORMAT a later release keeps this sale in a newer format; upgrade') end
if stored[1] ~= ARGV[1] then return {MISSING, {}, {}} end
local function count(index) return tonumber(stored[index]) or 0 end
local version, left, issued, live, leased, frozen = count(3), count(4), count(5), count(6), count(7), count(8)

-- Whoever notices that writes were lost stops the sale here for the other instances too.
if stored[2] or version < tonumber(ARGV[2]) or redis.call('ZCARD', winners) ~= live then
  redis.pcall('HSETNX', sale, 'halted', 1)
  return {BEHIND, {}, {}}
end

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local changed = false

-- A wait above the longest lease means that the clock was set back.
local function wait_for(moment)
  local wait = moment - now
  return (wait > 0 and wait <= MAX_LEASE) and wait or 0
end

-- Instances may still be saying "sold out". Nothing is sold from here until they have stopped.
local function shelve(items)
  left, changed = left + items, true
  if wait_for(leased) > 0 then frozen = leased end
end

-- Tickets share the hash of the counters, so that eviction cannot take one without the other.
local function read(buyer)
  local entry = redis.call('HGET', sale, 'b:' .. buyer)
  if not entry then return nil end
  local number, quantity, expiry = string.match(entry, '(%d+) (%d+) (%d+)')
  return {number = number, quantity = tonumber(quantity), expiry = tonumber(expiry)}
end

local function write(buyer, ticket)
  redis.call('HSET', sale, 'b:' .. buyer, ticket.number .. ' ' .. text(ticket.quantity) .. ' ' .. text(ticket.expiry))
  changed = true
end

-- A set vanishes with its last member, and in a migrating slot the next command on it would end the script half done.
-- So a member that is no buyer, and that no range here reaches, keeps both sets until the end.
local KEEPER, has_keeper = '', false

local function remove(buyer, ticket)
  redis.call('HDEL', sale, 'b:' .. buyer)
  if not has_keeper then
    redis.call('ZADD', winners, -1, KEEPER)
    redis.call('ZADD', holds, '+inf', KEEPER)
    has_keeper = true
  end
  redis.call('ZREM', winners, buyer)
  redis.call('ZREM', holds, buyer)
  live = live - 1
  shelve(ticket.quantity)
end

local function find(buyer)
  local ticket = read(buyer)
  if ticket and ticket.expiry > 0 and ticket.expiry <= now then return remove(buyer, ticket) end
  return ticket
end

local function sell(buyer, ticket)
  if ticket.expiry == 0 then return end
  ticket.expiry = 0
  redis.call('ZREM', holds, buyer)
  write(buyer, ticket)
end

local function show(ticket)
  if not ticket then return {SHORT, left} end
  return {TICKET, tonumber(ticket.number), ticket.quantity, ticket.expiry > 0 and ticket.expiry - now or 0}
end

-- Takes pairs of a giver's place and all that it has ever sent here. A repeated or overtaken pair adds nothing.
local function receive(first)
  for at = first, #ARGV, 2 do
    local field = 'got:' .. ARGV[at]
    local fresh = tonumber(ARGV[at + 1]) - (tonumber(redis.call('HGET', sale, field)) or 0)
    if fresh > 0 then
      redis.call('HSET', sale, field, ARGV[at + 1])
      left, changed = left + fresh, true
    end
  end
end

local calls = {}

function calls.issue(buyer, quantity, hold, servers, place)
  quantity, hold = tonumber(quantity), tonumber(hold)
  receive(9)
  local ticket = find(buyer)
  if ticket then
    if hold == 0 then sell(buyer, ticket) end
  elseif left >= quantity then
    if wait_for(frozen) > 0 then return {FROZEN, wait_for(frozen)} end
    ticket = {number = text(issued * servers + place + 1), quantity = quantity, expiry = hold > 0 and now + hold or 0}
    write(buyer, ticket)
    left, issued, live = left - quantity, issued + 1, live + 1
    redis.call('ZADD', winners, text(issued), buyer)
    if hold > 0 then redis.call('ZADD', holds, text(ticket.expiry), buyer) end
  end
  return show(ticket)
end

function calls.ticket(buyer) return show(find(buyer)) end

function calls.confirm(buyer, number)
  local ticket = find(buyer)
  if not ticket or ticket.number ~= number then return show(nil) end
  sell(buyer, ticket)
  return show(ticket)
end

function calls.release(buyer, number)
  local ticket = find(buyer)
  local released = ticket and ticket.number == number
  if released then remove(buyer, ticket) end
  return {released and 1 or 0, wait_for(frozen)}
end

-- Gives half of what is here, or more if more is needed, so that moves are few.
function calls.send(place, needed)
  local field, wait = 'sent:' .. place, wait_for(frozen)
  local gift = wait > 0 and 0 or math.min(left, math.max(tonumber(needed), math.min(math.floor(left / 2), MAX_GIFT)))
  if gift == 0 then return {0, tonumber(redis.call('HGET', sale, field)) or 0, wait} end
  local sent = redis.call('HINCRBY', sale, field, text(gift))
  left, changed = left - gift, true
  return {gift, sent, 0}
end

function calls.receive()
  receive(4)
  return {}
end

-- Only the first server is restocked, so one write records the id and the items, and the limits are exact.
-- Replies with the outcome, the items of all restocks, the first quantity of this id, and the time until they sell.
function calls.restock(id, quantity, max_items, max_restocks)
  local field = 'r:' .. id
  local known = redis.call('HMGET', sale, field, 'restocked', 'restocks')
  local first, restocked, restocks = tonumber(known[1]), tonumber(known[2]) or 0, tonumber(known[3]) or 0
  local outcome = ADDED
  quantity = tonumber(quantity)
  if first then
    outcome = first == quantity and REPEATED or OTHER_QUANTITY
  elseif restocks >= tonumber(max_restocks) then
    outcome = TOO_OFTEN
  elseif restocked + quantity > tonumber(max_items) then
    outcome = TOO_MANY
  else
    restocked = restocked + quantity
    redis.call('HSET', sale, field, text(quantity), 'restocked', text(restocked), 'restocks', text(restocks + 1))
    shelve(quantity)
  end
  return {outcome, restocked, first or 0, wait_for(frozen)}
end

-- An empty server also lists its winners after `cursor`, and with the last page promises to stay empty for a while.
function calls.survey(servers, lease, cursor)
  local next_expiry = tonumber(redis.call('ZRANGE', holds, 0, 0, 'WITHSCORES')[2]) or math.huge
  local more, buyers = next_expiry <= now, {}
  if left == 0 then
    buyers = redis.call('ZRANGEBYSCORE', winners, '(' .. cursor, '+inf', 'LIMIT', 0, PAGE)
    more = more or #buyers == PAGE
  end
  cursor = #buyers > 0 and tonumber(redis.call('ZSCORE', winners, buyers[#buyers])) or tonumber(cursor)

  lease = (left > 0 or more) and 0 or math.min(tonumber(lease), next_expiry - now)
  if lease > wait_for(leased) and type(redis.pcall('HSET', sale, 'leased', text(now + lease))) == 'table' then
    lease = 0
  end

  local fields = {'restocked'}
  for place = 0, servers - 1 do
    fields[#fields + 1] = 'sent:' .. place
    fields[#fields + 1] = 'got:' .. place
  end
  local numbers = {left, live, lease, cursor, more and 1 or 0}
  for _, moved in ipairs(redis.call('HMGET', sale, unpack(fields))) do numbers[#numbers + 1] = tonumber(moved) or 0 end
  return numbers, buyers
end

for _, buyer in ipairs(redis.call('ZRANGEBYSCORE', holds, 0, text(now), 'LIMIT', 0, EXPIRY_BATCH)) do
  find(buyer)
  redis.call('ZREM', holds, buyer)
end

local numbers, buyers = calls[ARGV[3]](unpack(ARGV, 4))
if has_keeper then
  redis.call('ZREM', winners, KEEPER)
  redis.call('ZREM', holds, KEEPER)
end
if changed then
  version = version + 1
  redis.call('HSET', sale, 'version', text(version), 'left', text(left), 'issued', text(issued), 'live', text(live),
    'frozen', text(frozen))
elseif IS_AWAITED then
  -- From Redis 7.2 on, WAIT covers only a socket's own writes, and this answer may rest on another's.
  redis.pcall('HSET', sale, 'version', text(version))
end
return {version, numbers, buyers or {}}
