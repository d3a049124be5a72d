-- A log's entries, numbered from `first` to `last`. Each is a field of the key's hash, and is fetched only when a
-- search comes to it, so a decision costs about the same however long the log is.

local Entries = {}
Entries.__index = Entries

-- Running totals wrap here, where adding two of them is still exact.
local WRAP = 2 ^ 52

function Entries.new(account, id, first, last, dropped)
  return setmetatable({ account = account, id = id, first = first, last = last, dropped = dropped, seen = {} }, Entries)
end

function Entries.empty(account)
  account.logs_made = account.logs_made + 1
  return Entries.new(account, account.logs_made, 1, 0, 0)
end

function Entries:field(index)
  return string.format('%d:%d', self.id, index)
end

function Entries:get(index)
  local entry = self.seen[index]
  if not entry then
    local seconds, nanos, total = read('<dI4d', redis.call('HGET', self.account.key, self:field(index)))
    entry = { stamp = time_of(self.account.now, seconds, nanos), total = total }
    self.seen[index] = entry
  end
  return entry
end

function Entries:put(index, stamp, total)
  self.seen[index] = { stamp = stamp, total = total % WRAP, is_new = true }
end

function Entries:forget(from, to)
  local stale = self.account.stale
  for index = from, to do stale[#stale + 1] = self:field(index) end
end

-- What the entries up to `index` hold together.
function Entries:through(index)
  return index < self.first and 0 or (self:get(index).total - self.dropped) % WRAP
end

-- The first index whose entry is not `is_before`, or one past the last. It is usually near the front.
function Entries:search(is_before)
  local low, high, step = self.first, self.last + 1, 1
  while low < high do
    local probe = min(low + step - 1, floor((low + high) / 2))
    if is_before(probe) then low, step = probe + 1, step * 2 else high = probe end
  end
  return low
end

function Entries:save(fields)
  for index, entry in pairs(self.seen) do
    if entry.is_new and index >= self.first and index <= self.last then
      local seconds, nanos = date_of(self.account.now, entry.stamp)
      fields[#fields + 1] = self:field(index)
      fields[#fields + 1] = pack('<dI4d', seconds, nanos, entry.total)
    end
  end
  return pack('<dddd', self.id, self.first, self.last, self.dropped)
end
