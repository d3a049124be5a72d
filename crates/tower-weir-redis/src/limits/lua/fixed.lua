local Fixed = algorithm()

-- Only a calendar window has an offset.
function Fixed.new(count, period, offset_seconds)
  return setmetatable({ capacity = count, period = period, offset_seconds = offset_seconds }, Fixed)
end

local function window(start, close, used)
  return { start = start, close = close, used = used }
end

local function no_window()
  return window(-NEVER, -NEVER, 0)
end

function Fixed:open(now, at)
  if not self.offset_seconds then return window(at, at + self.period, 0) end
  local start, close = calendar_period(now, at, self.period / SECOND, self.offset_seconds)
  return window(start, close, 0)
end

function Fixed:fresh(account)
  return { now = account.now, latest = no_window(), before = no_window() }
end

function Fixed:load(account, bytes, position, elapsed)
  local start, close, used, old_start, old_close, old_used, after = read('<dddddd', bytes, position)
  local latest = window(start - elapsed, close - elapsed, used)
  return { now = account.now, latest = latest, before = window(old_start - elapsed, old_close - elapsed, old_used) }, after
end

function Fixed:save(usage)
  local latest, before = usage.latest, usage.before
  return pack('<dddddd', latest.start, latest.close, latest.used, before.start, before.close, before.used)
end

function Fixed:earliest(usage, cost)
  local latest = usage.latest
  return max(latest.used + cost <= self.capacity and latest.start or latest.close, 0)
end

function Fixed:charge(usage, at, cost)
  if at >= usage.latest.close then
    usage.before, usage.latest = usage.latest, self:open(usage.now, at)
  end
  usage.latest.used = min(usage.latest.used + cost, UNLIMITED)
end

function Fixed:refund(usage, at, amount)
  local latest, before = usage.latest, usage.before
  local charged = at >= latest.start and latest or at >= before.start and before
  if charged then charged.used = max(charged.used - amount, 0) end
  if latest.used == 0 and before.close > 0 then
    usage.latest, usage.before = before, no_window()
  end
end

function Fixed:spent(usage)
  local latest = usage.latest
  if latest.close <= 0 then return 0 end
  return latest.start <= 0 and latest.used or self.capacity + latest.used
end

function Fixed:idle_at(usage)
  return usage.latest.close
end

function Fixed:adopt(previous, usage)
  local now, latest, before = usage.now, usage.latest, usage.before
  if self.period == previous.period and self.offset_seconds == previous.offset_seconds then
    before = window(before.start, before.close, before.used)
  else
    local resized = self:open(now, latest.start)
    latest, before = resized.close > 0 and resized or self:open(now, 0), no_window()
  end
  return { now = now, latest = window(latest.start, latest.close, usage.latest.used), before = before }
end
