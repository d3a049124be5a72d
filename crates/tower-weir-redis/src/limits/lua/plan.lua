-- Several quotas that are charged all or none. This mirrors tower-weir's `store/plan.rs` and `store/record/`.

local QUOTA_FORMAT, QUOTA_BYTES = '<Bdddd', 33
local LOCKOUT_FORMAT, LOCKOUT_BYTES = '<dd', 16
local MAX_SPARES = 8
local RULE_OF_KIND = {
  Log.exact,
  function(count, period) return Fixed.new(count, period) end,
  Fixed.new,
  Log.slotted,
  Bucket.new,
  Smooth.bursty,
  Smooth.warming_up,
}

local plans = {}

-- A call's quotas can have a lockout after them, which is a setting and is never stored.
local function plan_of(quotas)
  local plan = plans[quotas]
  if plan then return plan end
  plan = { quotas = quotas, stored = quotas }
  if #quotas % QUOTA_BYTES == LOCKOUT_BYTES then
    plan.stored = string.sub(quotas, 1, #quotas - LOCKOUT_BYTES)
    plan.lockout, plan.lock_beyond = read(LOCKOUT_FORMAT, quotas, #plan.stored + 1)
  end
  for start = 1, #plan.stored, QUOTA_BYTES do
    local kind, count, period, first, second = read(QUOTA_FORMAT, quotas, start)
    local rule = RULE_OF_KIND[kind](count, period, first, second)
    rule.quota, rule.period = string.sub(quotas, start, start + QUOTA_BYTES - 1), period
    plan[#plan + 1] = rule
  end
  plans[quotas] = plan
  return plan
end

local function earliest(plan, usages, cost)
  local at = 0
  for index = 1, #plan do at = max(at, plan[index]:earliest(usages[index], cost)) end
  return at
end

local function position_of(plan, field, value)
  for index = 1, #plan do
    if plan[index][field] == value then return index end
  end
end

-- Which quota of `previous` the one at `index` replaces.
local function predecessor(plan, index, previous)
  local rule, in_place = plan[index], previous[index]
  return position_of(previous, 'quota', rule.quota)
    or position_of(previous, 'period', rule.period)
    or in_place and not position_of(plan, 'period', in_place.period) and index
end

local function carry_over(account, rule, previous, usage)
  if previous:idle_at(usage) <= 0 then return rule:fresh(account) end
  if getmetatable(rule) == getmetatable(previous) then return rule:adopt(previous, usage) end
  -- Between algorithms only the amount carries over, as if it had all been spent just now.
  local adopted, spent = rule:fresh(account), previous:spent(usage)
  local room = rule:remaining(adopted)
  if rule.is_steady and room > 0 then spent = min(spent, 2 * room) end
  if spent > 0 then rule:charge(adopted, 0, spent) end
  return adopted
end

local function retire(rule, usage)
  if rule.retire then rule:retire(usage) end
end

-- The spare that is equal to `rule`, or else the first of its period.
local function spare_for(spares, rule)
  for _, field in ipairs({ 'quota', 'period' }) do
    for _, spare in ipairs(spares) do
      if spare.rule[field] == rule[field] and spare.rule:idle_at(spare.usage) > 0 then return spare end
    end
  end
end

-- What was spent in a shorter period was spent in the spare's too.
local function beats(old, spare)
  return old.rule.period < spare.rule.period and old.rule:spent(old.usage) > spare.rule:spent(spare.usage)
end

-- Brings an account under `plan`, with what it spent under its last one. The usage of a quota that has no successor
-- becomes a spare: it is not charged, and waits for a caller with a quota of its period until it no longer counts.
local function adopt(account, plan)
  if plan.stored == account.plan.stored then
    account.plan = plan
    return
  end
  local previous, olds, usages, spares = account.plan, {}, {}, {}
  for index, rule in ipairs(previous) do olds[index] = { rule = rule, usage = account.usages[index] } end
  for index, rule in ipairs(plan) do
    local spare, old = spare_for(account.spares, rule), olds[predecessor(plan, index, previous)]
    if spare and not (old and beats(old, spare)) then old = spare end
    if not old then
      usages[index] = rule:fresh(account)
    elseif old.rule.period > rule.period then
      -- A shorter period forgets sooner, so the longer one stays as a spare, and a log keeps its entries.
      old.usage.is_inherited = true
      usages[index] = carry_over(account, rule, old.rule, old.usage)
      old.usage.is_inherited = nil
    else
      usages[index], old.has_successor = carry_over(account, rule, old.rule, old.usage), true
    end
  end
  for _, spare in ipairs(account.spares) do olds[#olds + 1] = spare end
  for _, old in ipairs(olds) do
    local is_replaced = old.has_successor or position_of(plan, 'period', old.rule.period)
    if is_replaced or #spares == MAX_SPARES or old.rule:idle_at(old.usage) <= 0 then
      retire(old.rule, old.usage)
    else
      spares[#spares + 1] = old
    end
  end
  account.plan, account.usages, account.spares = plan, usages, spares
  account.is_changed = account.is_changed or #previous > 0
end

-- What remains, or -1 during a lockout, and the time until there is more.
local function standing(rule, usage)
  local remaining = rule:remaining(usage)
  if usage.locked_for then
    return -1, max(usage.locked_for, rule.capacity == 0 and rule.period or remaining == 0 and rule:earliest(usage, 1) or 0)
  end
  if rule.capacity == 0 then return remaining, rule.period end
  return remaining, remaining < rule.capacity and rule:earliest(usage, remaining + 1) or 0
end
