local Log = algorithm()

local MAX_ENTRIES = 65536

function Log.exact(count, period)
  local merge = count > MAX_ENTRIES and floor(period / MAX_ENTRIES) or 0
  return setmetatable({ capacity = count, period = period, merge = merge }, Log)
end

function Log.slotted(count, period, slots)
  return setmetatable({ capacity = count, period = period, width = max(floor(period / slots), 1) }, Log)
end

function Log:fresh(account)
  return Entries.empty(account)
end

function Log:load(account, bytes, position)
  local id, first, last, dropped, after = read('<dddd', bytes, position)
  return Entries.new(account, id, first, last, dropped), after
end

function Log:save(log, fields)
  return log:save(fields)
end

function Log:first_live(log)
  log.live = log.live or log:search(function(index) return log:get(index).stamp + self.period <= 0 end)
  return log.live
end

function Log:earliest(log, cost)
  local excess = log:through(log.last) - max(self.capacity - cost, 0)
  if excess <= 0 then return 0 end
  local last_to_leave = log:search(function(index) return log:through(index) < excess end)
  return max(log:get(last_to_leave).stamp + self.period, 0)
end

function Log:expire(log)
  local live = self:first_live(log)
  if live > log.first then
    log:forget(log.first, live - 1)
    log.first, log.dropped = live, log:get(live - 1).total
  end
end

function Log:charge(log, at, cost)
  self:expire(log)
  local previous = log.last >= log.first and log:get(log.last).stamp
  local stamp = at
  if previous and at <= previous then
    stamp = previous
  elseif self.merge then
    stamp = at + self.merge
  elseif previous then
    stamp = at - math.fmod(at - previous, self.width)
  end
  local total = log.dropped + min(log:through(log.last) + cost, WRAP - 1)
  if stamp ~= previous and log.last - log.first + 1 < 2 * MAX_ENTRIES then log.last = log.last + 1 end
  log:put(log.last, stamp, total)
end

function Log:refund(log, at, amount)
  local from, to = at - (self.width or 1) + 1, at + (self.merge or 0)
  local found = log:search(function(index) return log:get(index).stamp < from end)
  if found > log.last or log:get(found).stamp > to then return end
  local charged = log:through(found) - log:through(found - 1)
  local removed = amount >= charged and 1 or 0
  for index = found, log.last - removed do
    local entry = log:get(index + removed)
    log:put(index, entry.stamp, entry.total - min(amount, charged))
  end
  log:forget(log.last + 1 - removed, log.last)
  log.last, log.live = log.last - removed, nil
end

function Log:spent(log)
  return log:through(log.last) - log:through(self:first_live(log) - 1)
end

function Log:idle_at(log)
  return log.last < log.first and -NEVER or log:get(log.last).stamp + self.period
end

-- The first heir takes the entries where they lie. Another gets a copy.
function Log:adopt(_, log)
  if not log.is_inherited then
    local heir = Entries.new(log.account, log.id, log.first, log.last, log.dropped)
    heir.seen, log.is_inherited = log.seen, true
    return heir
  end
  local copy = Entries.empty(log.account)
  copy.first, copy.last, copy.dropped = log.first, log.last, log.dropped
  for index = log.first, log.last do copy:put(index, log:get(index).stamp, log:get(index).total) end
  return copy
end

function Log:retire(log)
  if not log.is_inherited then log:forget(log.first, log.last) end
end
