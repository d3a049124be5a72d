local DAY = 86400
local WEEK, FIRST_MONDAY = 7 * DAY, 4 * DAY

local function new_year(year)
  local before = year - 1
  local leap_days_since_1970 = floor(before / 4) - floor(before / 100) + floor(before / 400) - 477
  return 365 * (year - 1970) + leap_days_since_1970
end

-- The first day and the length of the month that holds `day`. Days count from 1 January 1970.
local function month_of(day)
  local year = 1970 + floor(day / 365)
  while new_year(year) > day do year = year - 1 end
  local first = new_year(year)
  for _, days in ipairs({ 31, new_year(year + 1) - first - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30 }) do
    if day < first + days then return first, days end
    first = first + days
  end
  return first, 31
end

-- The start and end of the hour, day, week or month around `at`. Any `length` above a week means a month.
local function calendar_period(now, at, length, offset_seconds)
  local seconds = date_of(now, at) + offset_seconds
  local start = seconds - seconds % length
  if length == WEEK then
    start = seconds - (seconds - FIRST_MONDAY) % WEEK
  elseif length > WEEK then
    local first, days = month_of(floor(seconds / DAY))
    start, length = first * DAY, days * DAY
  end
  return time_of(now, start - offset_seconds, 0), time_of(now, start + length - offset_seconds, 0)
end
