-- Runs a batch of calls, at most once. `wire.rs` describes the arguments and the reply.

local time = redis.call('TIME')
local server_micros = time[1] * 1e6 + time[2]
-- A batch that is to leave no receipt names its budget in that place.
local wants_receipt = KEYS[1] ~= KEYS[2]
local receipt = wants_receipt and redis.call('GET', KEYS[1])
if receipt then return { server_micros, receipt } end

local receipt_millis, linger_millis, age, own_seconds, own_nanos = read('<ddddd', ARGV[1])
local clock = own_seconds < 0 and { seconds = tonumber(time[1]), nanos = time[2] * 1000 }
  or { seconds = own_seconds, nanos = own_nanos }

local accounts, answers = {}, {}

local function answer(key, quotas, operation, amount, seconds, at)
  local account, is_newer = accounts[key], false
  if not account then account, is_newer = open_account(KEYS[key], clock, -age) end
  if not account then return pack('B', is_newer and NEWER_FORMAT or FOREIGN_KEY) end
  accounts[key] = account
  if account.plan.quotas ~= quotas then
    -- Adopting converts the usage for good, which a mere look must not do.
    if OPERATIONS[operation] == status then account = scratch_copy(account) end
    adopt(account, plan_of(quotas))
  end
  if seconds >= 0 then at = time_of(account.now, seconds, at) end
  local outcome, wait = OPERATIONS[operation](account, amount, at)
  local bytes = pack('<Bddd', outcome, wait or 0, date_of(account.now, wait or 0))
  local plan, usages = account.plan, account.usages
  for index = 1, #plan do bytes = bytes .. pack('<dd', standing(plan[index], usages[index])) end
  return bytes
end

local calls, position = ARGV[2], 1
while position <= #calls do
  local key, quotas, operation, amount, seconds, at, deadline_micros
  key, quotas, operation, amount, seconds, at, deadline_micros, position = read('<HHBdddd', calls, position)
  -- The caller of a late call has given up, and its failure policy has decided.
  answers[#answers + 1] = server_micros > deadline_micros and pack('B', LATE)
    or answer(key, ARGV[quotas], operation, amount, seconds, at)
end

local reply = table.concat(answers)
for _, account in pairs(accounts) do
  if account.is_changed or account.is_reset then
    -- A server that is full or read-only refuses a script's first write and no later one, so the receipt goes first.
    if wants_receipt and not receipt then
      receipt = redis.call('SET', KEYS[1], reply, 'PX', string.format('%d', receipt_millis))
    end
    save_account(account, linger_millis)
  end
end
return { server_micros, reply }
