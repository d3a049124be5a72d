local Smooth = algorithm()
Smooth.is_steady = true

local AFTER_RELEASE = 2e6

-- A negative `burst` means one second's worth.
function Smooth.bursty(count, period, burst)
  local interval = period / max(count, 1)
  local most = burst < 0 and SECOND / interval or burst
  local capacity = count > 0 and UNLIMITED or 0
  return setmetatable({ capacity = capacity, interval = interval, max_stored = most, refill = interval }, Smooth)
end

function Smooth.warming_up(count, period, warm_up, cold_factor)
  local rule = Smooth.bursty(count, period, 0)
  local permits, most_per_permit = warm_up / rule.interval, 0.5 + 2 / (1 + cold_factor)
  rule.max_stored, rule.refill = permits * most_per_permit, rule.interval / most_per_permit
  rule.warms_up, rule.threshold, rule.cold_factor = true, permits / 2, cold_factor
  return rule
end

local function credit_of(stored, turn, carry, last, is_pressed)
  return { stored = stored, next = turn, carry = carry, last = last, is_pressed = is_pressed }
end

function Smooth:fresh(account)
  return credit_of(self.warms_up and self.max_stored or 0, account.built, 0, account.built, false)
end

function Smooth:load(_, bytes, position, elapsed)
  local stored, turn, carry, last, pressed, after = read('<ddddB', bytes, position)
  return credit_of(stored, turn - elapsed, carry, last - elapsed, pressed == 1), after
end

function Smooth:save(credit)
  return pack('<ddddB', credit.stored, credit.next, credit.carry, credit.last, credit.is_pressed and 1 or 0)
end

function Smooth:time_to_fill(credit)
  return (self.max_stored - credit.stored) * self.refill + credit.carry
end

function Smooth:stored_at(credit, at)
  if at - credit.next >= self:time_to_fill(credit) then return self.max_stored end
  return min(self.max_stored, credit.stored + max(at - credit.next - credit.carry, 0) / self.refill)
end

function Smooth:pressed_until(credit)
  return credit.is_pressed and self.warms_up and credit.next + max(ceil(self.interval), AFTER_RELEASE + 1) or -NEVER
end

function Smooth:coldness(stored)
  local cold = stored - self.threshold
  return cold <= 0 and 0 or (self.cold_factor - 1) * (cold * cold) / (2 * (self.max_stored - self.threshold))
end

function Smooth:catch_up(credit, at)
  credit.is_pressed = at < self:pressed_until(credit)
  if at > credit.next then credit.stored, credit.next, credit.carry = self:stored_at(credit, at), at, 0 end
end

function Smooth:earliest(credit, cost)
  return max(cost == 0 and credit.last or credit.next, 0)
end

function Smooth:charge(credit, at, cost)
  if at >= self:pressed_until(credit) then self:catch_up(credit, at) end
  local before = credit.stored
  credit.last, credit.stored = max(credit.last, at), max(before - cost, 0)
  local intervals = self.warms_up and cost + self:coldness(before) - self:coldness(credit.stored)
    or max(cost - before, 0)
  local owed = intervals * self.interval + credit.carry
  credit.next, credit.carry = min(credit.next + floor(owed), NEVER), owed - floor(owed)
end

function Smooth:refund(credit, _, amount)
  self:catch_up(credit, 0)
  local owed = credit.next / self.interval
  credit.next = max(credit.next - ceil(amount * self.interval), 0)
  if not self.warms_up then credit.stored = min(self.max_stored, credit.stored + max(amount - owed, 0)) end
end

function Smooth:spent(credit)
  return floor(self.max_stored - self:stored_at(credit, 0) + max(credit.next, 0) / self.interval + 0.5)
end

function Smooth:remaining(credit)
  if self.capacity == 0 or credit.next > 0 then return 0 end
  return self.warms_up and 1 or floor(self:stored_at(credit, 0)) + 1
end

function Smooth:idle_at(credit)
  return max(credit.next + ceil(self:time_to_fill(credit)), self:pressed_until(credit), credit.last)
end

function Smooth:adopt(previous, old)
  local credit = credit_of(old.stored, old.next, old.carry, old.last, old.is_pressed)
  if self.quota == previous.quota then return credit end
  previous:catch_up(credit, 0)
  credit.stored = (previous.max_stored > 0 and credit.stored / previous.max_stored or 0) * self.max_stored
  return credit
end
