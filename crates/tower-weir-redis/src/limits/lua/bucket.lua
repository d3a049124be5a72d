local Bucket = algorithm()
Bucket.is_steady = true

function Bucket.new(count, period, burst)
  local interval = period / max(count, 1)
  if interval >= 1e5 then interval = floor(interval) end
  -- Rounding error in a sum of intervals must not read as one more token spent.
  local depth = burst * interval
  local slack = (interval % 1 > 0 or depth > 2 ^ 53) and min(depth / 2 ^ 40, interval / 2) or 0
  return setmetatable({ interval = interval, slack = slack, capacity = count > 0 and burst or 0 }, Bucket)
end

-- The usage names its own interval, because a closed bucket has none and goes on refilling as it did before.
function Bucket:fresh()
  return { full_at = -NEVER, interval = self.interval }
end

function Bucket:load(_, bytes, position, elapsed)
  local full_at, interval, after = read('<dd', bytes, position)
  return { full_at = full_at - elapsed, interval = interval }, after
end

function Bucket:save(usage)
  return pack('<dd', usage.full_at, usage.interval)
end

function Bucket:earliest(usage, cost)
  return max(ceil(usage.full_at - usage.interval * max(self.capacity - cost, 0) - self.slack), 0)
end

function Bucket:charge(usage, at, cost)
  local start = self:idle_at(usage) < at and at or usage.full_at
  usage.full_at = min(start + usage.interval * cost, NEVER)
end

function Bucket:refund(usage, _, amount)
  usage.full_at = max(usage.full_at - usage.interval * amount, -NEVER)
end

function Bucket:spent(usage)
  return max(ceil((usage.full_at - self.slack) / usage.interval), 0)
end

function Bucket:idle_at(usage)
  return ceil(usage.full_at - self.slack)
end

function Bucket:adopt(_, usage)
  local interval = self.capacity > 0 and self.interval or usage.interval
  local owed = usage.full_at
  local tokens = floor(owed / usage.interval)
  local converted = tokens * interval + (owed - tokens * usage.interval) / usage.interval * interval
  return { full_at = min(converted, owed + interval * self.capacity, NEVER), interval = interval }
end
