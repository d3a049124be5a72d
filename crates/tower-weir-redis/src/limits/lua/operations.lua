-- Each operation takes an account, an amount and a time, and gives an outcome and a wait.

local DONE, BOOKED, REFUSED, LATE, FOREIGN_KEY, NEWER_FORMAT = 0, 1, 2, 3, 4, 5

local function charge(account, amount, at)
  if amount == 0 then return DONE end
  for index = 1, #account.plan do account.plan[index]:charge(account.usages[index], at, amount) end
  account.is_changed = true
  return DONE
end

local function reserve(account, cost, max_wait)
  local at = earliest(account.plan, account.usages, cost)
  if at > max_wait then return REFUSED, at end
  charge(account, cost, at)
  return BOOKED, at
end

-- A booking by a caller who will try again rather than wait, which keeps a warming quota from cooling.
local function attempt(account, cost, max_wait)
  local outcome, wait = reserve(account, cost, max_wait)
  if outcome == REFUSED then
    for index, usage in ipairs(account.usages) do
      if account.plan[index].warms_up and not usage.is_pressed then usage.is_pressed, account.is_changed = true, true end
    end
  end
  return outcome, wait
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
  account.now = account.clock
  for index = 1, #account.plan do account.usages[index] = account.plan[index]:fresh(account) end
  account.quotas, account.spares, account.stale, account.is_reset, account.is_changed = false, {}, {}, true, false
  return DONE
end

local function status()
  return DONE
end

local OPERATIONS = { reserve, attempt, status, charge, refund, cancel, reset }
