-- The commonest batch, decided before the rest of the script has made its functions and tables, which costs more than
-- the decision. It takes bookings under one token bucket or one fixed window, and repeats the arithmetic of `bucket.lua`
-- and `fixed.lua`. At anything else it breaks off, having written nothing, and `batch.lua` starts over.

while tries_shortcut == 1 do
  local BUCKET, BUCKET_FORMAT, BUCKET_BYTES, FIXED_FORMAT, FIXED_BYTES = 5, '<dI4ddd', 36, '<dI4ddddddd', 68
  -- Both tables start with room for a lone call, since growing one costs as much as a command.
  local answers, answered = { pack('<d', server_micros), '' }, 1
  -- Four places for each key that changes: its name, its usage, its quota if it is new, and any new life.
  local writes, written = { false, false, false, false }, 0
  local position, last, is_decided = first_run, #runs, false
  local known_key, known_plan, quota, kind, capacity, period, interval, slack, usage, is_new, slot

  repeat
    local key, plan, calls, _, cost, _, max_wait, deadline_micros, after = read(RUN_FORMAT, runs, position)
    if server_micros > deadline_micros or key == known_key and plan ~= known_plan then break end
    if plan ~= known_plan then
      local burst
      known_plan, quota = plan, ARGV[plan]
      kind, capacity, period, burst = read('<Bddd', quota)
      if kind == BUCKET then
        interval, capacity = period / capacity, burst
        if interval >= 1e5 then interval = floor(interval) end
        local depth = burst * interval
        slack = (interval % 1 > 0 or depth > 2 ^ 53) and min(depth / 2 ^ 40, interval / 2) or 0
      end
    end
    if key ~= known_key then
      local stored = redis.pcall('HMGET', KEYS[key], 'q', 'u', 'format')
      if stored[3] ~= false then break end
      known_key, is_new, usage, slot = key, not stored[1], stored[2], nil
      if is_new then
        usage = false
      elseif stored[1] ~= quota or #usage ~= (kind == BUCKET and BUCKET_BYTES or FIXED_BYTES) then
        break
      end
    end
    cost = cost * calls
    if cost > capacity then break end

    local wait, remaining, more_in, was_idle_at, idle_at
    if kind == BUCKET then
      local full_at, logs_made = -NEVER, 0
      if usage then
        local seconds, nanos, its_interval
        seconds, nanos, logs_made, full_at, its_interval = read(BUCKET_FORMAT, usage)
        local elapsed = (clock_seconds - seconds) * SECOND + (clock_nanos - nanos)
        if elapsed < 0 or its_interval ~= interval then break end
        full_at = full_at - elapsed
      end
      wait = full_at - interval * (capacity - cost) - slack
      if wait <= 0 then
        was_idle_at = full_at - slack
        full_at = (was_idle_at <= -1 and 0 or full_at) + interval * cost
        if full_at > NEVER then break end
        idle_at = full_at - slack
        usage = pack(BUCKET_FORMAT, clock_seconds, clock_nanos, logs_made, full_at, interval)
      end
      local spent = ceil((full_at - slack) / interval)
      if spent <= 0 then break end
      remaining = spent < capacity and capacity - spent or 0
      more_in = ceil(full_at - interval * (capacity - remaining - 1) - slack)
    else
      local logs_made, start, close, used, old_start, old_close, old_used = 0, -NEVER, -NEVER, 0, -NEVER, -NEVER, 0
      if usage then
        local seconds, nanos
        seconds, nanos, logs_made, start, close, used, old_start, old_close, old_used = read(FIXED_FORMAT, usage)
        local elapsed = (clock_seconds - seconds) * SECOND + (clock_nanos - nanos)
        start, close, old_start, old_close = start - elapsed, close - elapsed, old_start - elapsed, old_close - elapsed
        if elapsed < 0 or start > 0 then break end
      end
      wait = used + cost <= capacity and 0 or close
      if wait <= 0 then
        was_idle_at = close
        if close <= 0 then old_start, old_close, old_used, start, close, used = start, close, used, 0, period, 0 end
        idle_at, used = close, used + cost
        usage = pack(FIXED_FORMAT, clock_seconds, clock_nanos, logs_made, start, close, used, old_start, old_close, old_used)
      end
      remaining, more_in = used < capacity and capacity - used or 0, close
    end

    answered = answered + 1
    if wait <= 0 then
      answers[answered] = pack('<Bddddd', ALL_BOOKED, 0, clock_seconds, clock_nanos, remaining, more_in)
      if not slot then
        slot, written = written, written + 4
        writes[slot + 1], writes[slot + 2], writes[slot + 3], writes[slot + 4] = KEYS[key], usage, is_new and quota, false
      end
      writes[slot + 2] = usage
      -- A key lingers for a second, so its expiry can stay while its usage ends within the same half second.
      local ends = clock_nanos + idle_at
      if writes[slot + 4] or clock_nanos + was_idle_at < ends - ends % 5e8 then writes[slot + 4] = idle_at end
    elseif calls == 1 and ceil(wait) > max_wait then
      answers[answered] = pack('<Bddddd', REFUSED, ceil(wait), 0, 0, remaining, more_in)
    else
      break
    end
    position, is_decided = after, after > last
  until is_decided
  if not is_decided then break end

  local reply, call = answered == 2 and answers[1] .. answers[2] or table.concat(answers), redis.call
  if written == 0 then return reply end
  -- A receipt is there already if the second copy of this batch has overtaken it.
  if not call('SET', KEYS[1], reply, 'NX', 'PX', ARGV[2]) then break end
  local known_idle_at, life
  for first = 1, written, 4 do
    local key, new_quota, idle_at = writes[first], writes[first + 2], writes[first + 3]
    if new_quota then
      call('HSET', key, 'u', writes[first + 1], 'q', new_quota)
    else
      call('HSET', key, 'u', writes[first + 1])
    end
    if idle_at then
      if idle_at ~= known_idle_at then
        known_idle_at, life = idle_at, string.format('%d', ceil(idle_at / 1e6) + linger_millis)
      end
      call('PEXPIRE', key, life)
    end
  end
  return reply
end

