-- Counts the leases in KEYS[1] that have not expired, and changes nothing. `leases.lua` describes the set.

local time = redis.call('TIME')
local now = string.format('%d', time[1] * 1000 + math.floor(time[2] / 1000))
return -(redis.call('ZSCORE', KEYS[1], 'total') or 0) - #redis.call('ZRANGEBYSCORE', KEYS[1], '(0', now)
