-- Lua's numbers are doubles, which cannot hold Unix nanoseconds. So every time here counts nanoseconds from the
-- present, which is 0, and is exact for 104 days either way. A date is a pair of seconds and nanoseconds.

local UNLIMITED = 2 ^ 64

local function time_of(now, seconds, nanos)
  return (seconds - now.seconds) * SECOND + (nanos - now.nanos)
end

local function date_of(now, time)
  local nanos = now.nanos + time
  local seconds = floor(nanos / SECOND)
  return now.seconds + seconds, min(max(nanos - seconds * SECOND, 0), SECOND - 1)
end

-- Each algorithm mirrors the file of its name in tower-weir's `algorithm` module. A rule holds a quota's settings, and
-- a usage what one key has spent. `load` is told how long ago `save` ran.
local function algorithm()
  local methods = {}
  methods.__index = methods
  function methods:remaining(usage)
    return max(self.capacity - self:spent(usage), 0)
  end
  return methods
end
