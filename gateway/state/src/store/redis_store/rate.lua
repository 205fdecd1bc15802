-- Takes one call from each bucket, or from none. A bucket's value is its used calls, and their time.
-- KEYS: each bucket and its group, a sorted set of the buckets that one caller has used.
-- ARGV: each bucket's interval in microseconds, its burst, and its group's size, or 0 if it has none.
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

local function bucket_at(index)
  local offset = index * 3
  return KEYS[index * 2 - 1], KEYS[index * 2], tonumber(ARGV[offset - 2]), tonumber(ARGV[offset - 1]), tonumber(ARGV[offset])
end

local function is_full(group, size, bucket)
  redis.call('ZREMRANGEBYSCORE', group, '-inf', string.format('%.0f', now))
  return not redis.call('ZSCORE', group, bucket) and redis.call('ZCARD', group) >= size
end

local used, limiting, wait = {}, 0, 0
for index = 1, #KEYS / 2 do
  local bucket, group, interval, burst, size = bucket_at(index)
  local calls, since = string.match(redis.call('GET', bucket) or '0 0', '(%S+) (%S+)')
  used[index] = math.max(math.min(tonumber(calls), burst) - math.max(now - tonumber(since), 0) / interval, 0) + 1
  local own_wait = (used[index] - burst) * interval
  if size > 0 and is_full(group, size, bucket) then
    own_wait = interval
  end
  if own_wait > wait then
    limiting, wait = index, own_wait
  end
end
if limiting == 0 then
  for index = 1, #KEYS / 2 do
    local bucket, group, interval, _, size = bucket_at(index)
    local ttl = math.ceil(used[index] * interval / 1000)
    redis.call('SET', bucket, string.format('%.9f %.0f', used[index], now), 'PX', string.format('%.0f', ttl))
    if size > 0 then
      redis.call('ZADD', group, string.format('%.0f', now + ttl * 1000), bucket)
      if redis.call('PTTL', group) < ttl then
        redis.call('PEXPIRE', group, string.format('%.0f', ttl))
      end
    end
  end
end
return { limiting, math.ceil(wait) }
