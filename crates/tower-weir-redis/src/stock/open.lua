-- One step of opening a sale on one server. Replies with the server's record as it stands afterwards.
-- KEYS: sale, winners, holds. ARGV: step, layout, mark, then the share (prepare) or the roster (seal, ready).
local sale, step, layout, mark = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local stored = redis.call('HMGET', sale, 'layout', 'mark', 'roster', 'format')
-- Only a later release writes the field `format`, to keep this one away.
if stored[4] then return redis.error_reply('FORMAT a later release keeps this sale in a newer format; upgrade') end

if step == 'prepare' then
  -- Nothing is sold before the seal, so an unsealed record with other settings is only a failed attempt.
  if not stored[3] and stored[1] ~= layout then
    redis.call('HSET', sale, 'layout', layout, 'mark', mark, 'left', ARGV[4])
    redis.call('DEL', KEYS[2], KEYS[3])
  end
elseif step == 'seal' then
  if stored[2] == mark and not stored[3] then redis.call('HSET', sale, 'roster', ARGV[4]) end
elseif step == 'ready' then
  if stored[3] == ARGV[4] then redis.call('HSET', sale, 'ready', 1) end
end

return redis.call('HMGET', sale, 'layout', 'mark', 'roster', 'ready', 'restocked')
