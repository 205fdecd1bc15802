-- Takes one call from each bucket, or from none. A bucket holds the calls that it owes, and since when.
-- KEYS: each bucket and its group, a sorted set of the buckets that one caller has drawn on.
-- ARGV: each bucket's interval in microseconds, its burst, and its group's size, or 0 if it has none.
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

local function bucket_at(place)
  local at = place * 3
  return KEYS[place * 2 - 1], KEYS[place * 2], tonumber(ARGV[at - 2]), tonumber(ARGV[at - 1]), tonumber(ARGV[at])
end

local function is_full(group, size, bucket)
  redis.call('ZREMRANGEBYSCORE', group, '-inf', string.format('%.0f', now))
  return not redis.call('ZSCORE', group, bucket) and redis.call('ZCARD', group) >= size
end

local owed, fullest, wait = {}, 0, 0
for place = 1, #KEYS / 2 do
  local bucket, group, interval, burst, size = bucket_at(place)
  local calls, since = string.match(redis.call('GET', bucket) or '0 0', '(%S+) (%S+)')
  owed[place] = math.max(math.min(tonumber(calls), burst) - math.max(now - tonumber(since), 0) / interval, 0) + 1
  local own_wait = (owed[place] - burst) * interval
  if size > 0 and is_full(group, size, bucket) then
    own_wait = interval
  end
  if own_wait > wait then
    fullest, wait = place, own_wait
  end
end
if fullest == 0 then
  for place = 1, #KEYS / 2 do
    local bucket, group, interval, _, size = bucket_at(place)
    local life = math.ceil(owed[place] * interval / 1000)
    redis.call('SET', bucket, string.format('%.9f %.0f', owed[place], now), 'PX', string.format('%.0f', life))
    if size > 0 then
      redis.call('ZADD', group, string.format('%.0f', now + life * 1000), bucket)
      if redis.call('PTTL', group) < life then
        redis.call('PEXPIRE', group, string.format('%.0f', life))
      end
    end
  end
end
return { fullest, math.ceil(wait) }
