-- One key's hash: read once for a batch, and written once. Field `u` holds the usages and the date that their times
-- count from, then each spare as its quota and its usage. Field `q` holds the quotas that the usages were measured in,
-- which serves only to convert them. Only a later release writes the field `format`, to keep this one away.

local USAGE_HEAD = '<dI4d'

-- A lockout is stored as a spare, which a release without lockouts keeps until it ends. Its quota is a fixed window of
-- 0 in 1 ns, which starts when the lockout ends, and closes at the time to retry.
local LOCKOUT_QUOTA = pack(QUOTA_FORMAT, 2, 0, 1, 0, 0)

-- Nothing, if the key holds something other than a hash. Nothing and `true`, if its format is newer.
local function open_account(key, clock, built)
  local stored = redis.pcall('HMGET', key, 'q', 'u', 'format')
  if stored.err or stored[3] then return nil, not stored.err end
  local quotas, bytes = stored[1], stored[2]
  local account = {
    key = key, clock = clock, now = clock, built = built, logs_made = 0, usages = {}, spares = {}, stale = {},
    quotas = quotas,
  }
  account.plan = plan_of(quotas or '')
  if not quotas then return account end
  local seconds, nanos, logs_made, position = read(USAGE_HEAD, bytes)
  local elapsed = -time_of(clock, seconds, nanos)
  -- The server's clock can step back. A key's time then stands still until it has caught up.
  if elapsed < 0 then account.now, elapsed = { seconds = seconds, nanos = nanos }, 0 end
  account.logs_made = logs_made
  for index, rule in ipairs(account.plan) do
    account.usages[index], position = rule:load(account, bytes, position, elapsed)
  end
  while position <= #bytes do
    local spare = { rule = plan_of(string.sub(bytes, position, position + QUOTA_BYTES - 1))[1] }
    spare.usage, position = spare.rule:load(account, bytes, position + QUOTA_BYTES, elapsed)
    if spare.rule.quota == LOCKOUT_QUOTA then
      account.locked = { ends = spare.usage.latest.start, retry_at = spare.usage.latest.close }
    else
      account.spares[#account.spares + 1] = spare
    end
  end
  return account
end

-- The account as the batch has left it so far, sharing nothing that can change. It is never saved.
local function scratch_copy(account)
  local copies = { [account.plan] = account.plan }
  local function copy(value)
    if type(value) ~= 'table' then return value end
    if not copies[value] then
      local twin = setmetatable({}, getmetatable(value))
      copies[value] = twin
      for field, inner in pairs(value) do twin[field] = copy(inner) end
    end
    return copies[value]
  end
  return copy(account)
end

-- Lua's stack holds some 8,000 arguments.
local function call_in_parts(command, key, arguments)
  for first = 1, #arguments, 1000 do
    redis.call(command, key, unpack(arguments, first, min(first + 999, #arguments)))
  end
end

local function save_account(account, linger_millis)
  local plan, now, fields, idle_at = account.plan, account.now, {}, 0
  local bytes = pack(USAGE_HEAD, now.seconds, now.nanos, account.logs_made)
  for index = 1, #plan do
    local rule, usage = plan[index], account.usages[index]
    idle_at = max(idle_at, rule:idle_at(usage))
    bytes = bytes .. rule:save(usage, fields)
  end
  local locked = account.locked
  if locked and locked.retry_at > 0 then
    local usage = { latest = window(locked.ends, locked.retry_at, 0), before = no_window() }
    idle_at, bytes = max(idle_at, locked.retry_at), bytes .. LOCKOUT_QUOTA .. Fixed:save(usage)
  end
  for _, spare in ipairs(account.spares) do
    local rule, usage = spare.rule, spare.usage
    if rule:idle_at(usage) > 0 then
      idle_at, bytes = max(idle_at, rule:idle_at(usage)), bytes .. rule.quota .. rule:save(usage, fields)
    else
      retire(rule, usage)
    end
  end
  if account.is_reset then redis.call('UNLINK', account.key) end
  if not account.is_changed or idle_at == 0 and not account.quotas then return end
  fields[#fields + 1] = 'u'
  fields[#fields + 1] = bytes
  if plan.stored ~= account.quotas then
    fields[#fields + 1] = 'q'
    fields[#fields + 1] = plan.stored
  end
  call_in_parts('HDEL', account.key, account.stale)
  call_in_parts('HSET', account.key, fields)
  local life = min(idle_at + time_of(account.clock, now.seconds, now.nanos), NEVER)
  redis.call('PEXPIRE', account.key, string.format('%d', ceil(life / 1e6) + linger_millis))
end
