-- Runs a batch of calls, at most once.

local answers = { pack('<d', server_micros) }
-- A batch that is to leave no receipt names its budget in that place.
local wants_receipt = KEYS[1] ~= KEYS[2]
local receipt = wants_receipt and redis.call('GET', KEYS[1])
if receipt then return answers[1] .. string.sub(receipt, #answers[1] + 1) end

local clock, accounts = { seconds = clock_seconds, nanos = clock_nanos }, {}

local function tell(account, outcome, wait)
  local bytes = pack('<Bddd', outcome, wait or 0, date_of(account.now, wait or 0))
  local plan, usages = account.plan, account.usages
  for index = 1, #plan do bytes = bytes .. pack('<dd', standing(plan[index], usages[index])) end
  answers[#answers + 1] = bytes
end

local function skip(calls, outcome)
  answers[#answers + 1] = string.rep(pack('B', outcome), calls)
end

local function answer(key, quotas, calls, operation, amount, seconds, at)
  local account, is_newer = accounts[key], false
  if not account then account, is_newer = open_account(KEYS[key], clock, -age) end
  if not account then return skip(calls, is_newer and NEWER_FORMAT or FOREIGN_KEY) end
  accounts[key] = account
  if account.plan.quotas ~= quotas then
    -- Adopting converts the usage for good, which a mere look must not do.
    if operation == status then account = scratch_copy(account) end
    adopt(account, plan_of(quotas))
  end
  if seconds >= 0 then at = time_of(account.now, seconds, at) end
  if calls > 1 and fit_together(account, amount * calls) then
    operation(account, amount * calls, at)
    return tell(account, ALL_BOOKED)
  end
  for _ = 1, calls do tell(account, operation(account, amount, at)) end
end

local position = first_run
while position <= #runs do
  local key, quotas, calls, operation, amount, seconds, at, deadline_micros
  key, quotas, calls, operation, amount, seconds, at, deadline_micros, position = read(RUN_FORMAT, runs, position)
  if server_micros > deadline_micros then
    -- The caller of a late call has given up, and its failure policy has decided.
    skip(calls, LATE)
  else
    answer(key, ARGV[quotas], calls, OPERATIONS[operation], amount, seconds, at)
  end
end

local reply = table.concat(answers)
for _, account in pairs(accounts) do
  if account.is_changed or account.is_reset then
    -- A server that is full or read-only refuses a script's first write and no later one, so the receipt goes first.
    if wants_receipt and not receipt then receipt = redis.call('SET', KEYS[1], reply, 'PX', ARGV[2]) end
    save_account(account, linger_millis)
  end
end
return reply
