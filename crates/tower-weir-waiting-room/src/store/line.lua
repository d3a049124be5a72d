-- One exchange with a waiting room's line. line/state.rs does the same in memory, and gives the reasons.
--
-- KEYS[1] is a hash with the fields `counts`, `shortlist` and, while the room is closed, `notice`.
--
-- ARGV has the rate, the opening time or 0, the places known to be issued, the numbers of called visitors and of newcomers,
-- 1 if newcomers get places, the lease wanted, and an order: nothing, `open` or a notice. A survey may follow: its weight,
-- the numbers of entered and of listed places, the entered ones, and then each listed and each unlisted place with the
-- milliseconds until it is due.
--
-- The reply is a list of numbers, and the notice. The numbers are those entered and passed, the first new place's number,
-- the lease, 1 if the line is crowded, and the places issued. After a survey they go on with the view.

local DRAWS, END, CROWD, EPSILON = 2 ^ 40, 2 ^ 52, 1e15, 1e-6
local CAPACITY, SLOT_MILLIS, ENTERED_MILLIS, REPORTED_MILLIS, DECAY_SECONDS = 384, 250, 1000, 500, 0.3
local KEPT_MILLIS = 7 * 86400 * 1000

local function argument(index) return tonumber(ARGV[index]) end

local rate, opening, order, weight = argument(1), argument(2), ARGV[8], argument(9)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local burst = math.max(rate, 1)

local function load(field)
  local packed = redis.call('HGET', KEYS[1], field)
  return packed and cmsgpack.unpack(packed)
end

-- A line that was lost starts without tokens, so that its front can show itself before anyone is let in.
local line = load('counts') or {
  updated = now, tokens = argument(3) > 0 and 0 or burst, surveyed = 0, unreported = 0, issued = 0,
  front_held_until = 0, opening = 0, early_from = 0, early_to = 0,
}

local function refill()
  local seconds = math.max(now - line.updated, 0) / 1000
  line.updated = now
  line.unreported = line.unreported * math.exp(-seconds / DECAY_SECONDS)
  local kept = opening > 0 and 0 or math.min(burst, line.surveyed + line.unreported)
  line.tokens = math.min(line.tokens + seconds * rate, burst + kept)
end

-- Gives the listed places in order, and the horizon.
local function merge_survey()
  local stored = load('shortlist') or { {}, {}, {} }
  local listed, unlisted, entered = {}, {}, {}
  local function see_unlisted(place, due)
    local slot = math.ceil(due / SLOT_MILLIS) * SLOT_MILLIS
    unlisted[slot] = math.min(place, unlisted[slot] or END)
  end
  local function see(place, due) listed[place] = not entered[place] and due or nil end
  local function enter(place, until_time) entered[place], listed[place] = until_time, nil end
  local function each_pair(list, from, to, since, action)
    for at = from, to, 2 do
      local due = since + list[at + 1]
      if due > now then action(tonumber(list[at]), due) end
    end
  end

  for part, action in ipairs({ see, see_unlisted, enter }) do each_pair(stored[part], 1, #stored[part], 0, action) end
  local first_listed = 12 + argument(10)
  local first_unlisted = first_listed + 2 * argument(11)
  for at = 12, first_listed - 1 do enter(argument(at), now + ENTERED_MILLIS) end
  each_pair(ARGV, first_listed, first_unlisted - 1, now, see)
  each_pair(ARGV, first_unlisted, #ARGV, now, see_unlisted)

  local places, horizon = {}, nil
  for place in pairs(listed) do places[#places + 1] = place end
  table.sort(places)
  while #places > CAPACITY do
    local place = table.remove(places)
    see_unlisted(place, listed[place])
  end

  stored = { {}, {}, {} }
  local function keep(part, place, due)
    local list = stored[part]
    list[#list + 1], list[#list + 2] = place, due
  end
  for _, place in ipairs(places) do keep(1, place, listed[place]) end
  for due, place in pairs(unlisted) do
    keep(2, place, due)
    horizon = math.min(place, horizon or END)
  end
  for place, until_time in pairs(entered) do keep(3, place, until_time) end
  redis.call('HSET', KEYS[1], 'shortlist', cmsgpack.pack(stored))
  return places, horizon
end

local function spare() return line.tokens - line.surveyed - math.floor(line.unreported) end

local function take(wanted, available)
  local taken = opening > 0 and 0 or math.min(wanted, math.max(math.floor(available + EPSILON), 0))
  line.tokens = line.tokens - taken
  return taken
end

local function join(count)
  local first = line.issued
  if count == 0 then return first end
  if not line.front then
    line.front, line.front_held_until = opening > 0 and 0 or DRAWS + first, now + REPORTED_MILLIS
  end
  line.issued, line.unreported = first + count, line.unreported + count
  if opening > 0 then
    if opening ~= line.opening then line.early_from = first end
    line.opening, line.early_to = opening, line.issued
  end
  return first
end

local function view(places, horizon)
  if now >= line.front_held_until then
    line.front = (places[1] or horizon) and math.min(places[1] or END, horizon or END)
  end
  horizon = horizon or END
  local front, known = line.front or DRAWS + line.issued, 0
  while places[known + 1] and places[known + 1] <= horizon do known = known + 1 end
  local turns = math.ceil(math.floor(line.tokens + EPSILON) / weight)
  local cutoff = turns <= 0 and 0 or (turns <= known and places[turns] or horizon) + 1
  return { front, cutoff, places[known] or front, known * weight, line.early_from, line.early_to }
end

line.issued = math.max(line.issued, argument(3))
refill()
if order == 'open' then
  redis.call('HDEL', KEYS[1], 'notice')
elseif order ~= '' then
  redis.call('HSET', KEYS[1], 'notice', order)
end
local places, horizon
if weight then
  places, horizon = merge_survey()
  line.surveyed = horizon and CROWD or #places * weight
end

local entered = take(argument(4), line.tokens)
local passed = take(argument(5), spare())
local leased = take(argument(7), spare() / 2)
local first_number = join(argument(6) * (argument(5) - passed))
local reply = { entered, passed, first_number, leased, spare() < -EPSILON and 1 or 0, line.issued }
line.surveyed = math.max(line.surveyed - entered, 0)

if weight then
  for _, number in ipairs(view(places, horizon)) do reply[#reply + 1] = number end
end
redis.call('HSET', KEYS[1], 'counts', cmsgpack.pack(line))
redis.call('PEXPIRE', KEYS[1], KEPT_MILLIS)
return { reply, weight and redis.call('HGET', KEYS[1], 'notice') or false }
