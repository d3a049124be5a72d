-- What holds for a whole batch. `wire.rs` describes the arguments and the reply.

local ceil, floor, max, min = math.ceil, math.floor, math.max, math.min
local pack, read = struct.pack, struct.unpack

local SECOND = 1e9
local NEVER = 2 ^ 63
local RUN_FORMAT = '<HHHBdddd'
local DONE, BOOKED, REFUSED, LATE, FOREIGN_KEY, NEWER_FORMAT, ALL_BOOKED = 0, 1, 2, 3, 4, 5, 6

local runs, time = ARGV[1], redis.call('TIME')
local tries_shortcut, linger_millis, age, clock_seconds, clock_nanos, first_run = read('<Bdddd', runs)
local server_seconds, micros = time[1] + 0, time[2] + 0
local server_micros = server_seconds * 1e6 + micros
if clock_seconds < 0 then clock_seconds, clock_nanos = server_seconds, micros * 1000 end

