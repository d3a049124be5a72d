-- Each operation takes an account, an amount and a time, and gives an outcome and a wait.

local function charge(account, amount, at)
  if amount == 0 then return DONE end
  for index = 1, #account.plan do account.plan[index]:charge(account.usages[index], at, amount) end
  account.is_changed = true
  return DONE
end

-- How long the key is still locked out, or nothing. Each usage is marked with it, for `standing`.
local function show_lockout(account)
  local locked = account.plan.lockout and account.locked
  local locked_for = locked and locked.ends > 0 and locked.ends or nil
  for index = 1, #account.plan do account.usages[index].locked_for = locked_for end
  return locked_for
end

-- Gives the wait to tell. No lockout starts before the time that the last one told, or a retry would put that off.
local function lock_out(account, at)
  local plan, locked = account.plan, account.locked
  if not plan.lockout then return at end
  if locked and locked.retry_at > 0 then
    if at > locked.retry_at then locked.retry_at, account.is_changed = at, true end
    return at
  end
  if at <= plan.lock_beyond then return at end
  account.locked, account.is_changed = { ends = plan.lockout, retry_at = max(plan.lockout, at) }, true
  show_lockout(account)
  return account.locked.retry_at
end

local function book(account, cost, max_wait, waits)
  local at, locked_for = earliest(account.plan, account.usages, cost), show_lockout(account)
  if locked_for then return REFUSED, lock_out(account, max(at, locked_for)) end
  if at <= max_wait then
    if account.plan.lockout and account.locked then account.locked, account.is_changed = nil, true end
    charge(account, cost, at)
    return BOOKED, at
  end
  -- A caller who will try again rather than wait keeps a warming quota from cooling.
  if not waits then
    for index, usage in ipairs(account.usages) do
      if account.plan[index].warms_up and not usage.is_pressed then usage.is_pressed, account.is_changed = true, true end
    end
  end
  return REFUSED, lock_out(account, at)
end

local function reserve(account, cost, max_wait)
  return book(account, cost, max_wait, true)
end

local function attempt(account, cost, max_wait)
  return book(account, cost, max_wait, false)
end

-- Whether bookings that cost `total` between them would all pass now, and leave what one booking of it leaves.
local function fit_together(account, total)
  local plan = account.plan
  for index = 1, #plan do
    if plan[index].capacity < total or getmetatable(plan[index]) == Smooth then return false end
  end
  return total > 0 and not plan.lockout and earliest(plan, account.usages, total) == 0
end

local function refund(account, amount, at)
  for index = 1, #account.plan do account.plan[index]:refund(account.usages[index], at, amount) end
  account.is_changed = true
  return DONE
end

local function cancel(account, cost, at)
  return earliest(account.plan, account.usages, 0) <= at and refund(account, cost, at) or DONE
end

local function reset(account)
  account.now, account.locked = account.clock, nil
  for index = 1, #account.plan do account.usages[index] = account.plan[index]:fresh(account) end
  account.quotas, account.spares, account.stale, account.is_reset, account.is_changed = false, {}, {}, true, false
  return DONE
end

local function status(account)
  show_lockout(account)
  return DONE
end

local OPERATIONS = { reserve, attempt, status, charge, refund, cancel, reset }
