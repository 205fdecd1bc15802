-- A space is two keys: a hash of its values, and a sorted set of their expiries. In a space of
-- amounts, the hash also has their total, under the empty key.
-- ARGV: the time, the mode, then for each step its action, its key and three operands.
local now, mode = ARGV[1], ARGV[2]
local ZERO = string.rep('0', 39)

-- Numbers here are doubles, so 39-digit amounts are added in three parts.
local function add(left, right, sign)
  local parts, carry = {}, 0
  for part = 3, 1, -1 do
    local from, to = part * 13 - 12, part * 13
    local sum = tonumber(left:sub(from, to)) + sign * tonumber(right:sub(from, to)) + carry
    carry = math.floor(sum / 1e13)
    parts[part] = string.format('%013.0f', sum - carry * 1e13)
  end
  return carry < 0 and ZERO or table.concat(parts)
end

local function amount(values, key)
  return redis.call('HGET', values, key) or ZERO
end

local function remove(values, expiries, key)
  local total = redis.call('HGET', values, '')
  if total then redis.call('HSET', values, '', add(total, amount(values, key), -1)) end
  redis.call('HDEL', values, key)
  redis.call('ZREM', expiries, key)
end

local function is_live(expiries, key)
  local expires = redis.call('ZSCORE', expiries, key)
  return expires and tonumber(expires) > tonumber(now)
end

local function get(values, expiries, key)
  return is_live(expiries, key) and redis.call('HGET', values, key)
end

local function remove_expired(values, expiries)
  for _, key in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', now, 'LIMIT', 0, 1000)) do
    remove(values, expiries, key)
  end
end

local function put(values, expiries, key, value, expires)
  redis.call('HSET', values, key, value)
  if redis.call('ZADD', expiries, 'CH', expires, key) == 0 then return end
  local ttl = math.max(tonumber(expires) - tonumber(now), 0) + 1000
  if redis.call('PTTL', values) < ttl then
    redis.call('PEXPIRE', values, string.format('%.0f', ttl))
    redis.call('PEXPIRE', expiries, string.format('%.0f', ttl))
  end
end

if mode == 'get' then
  return get(KEYS[1], KEYS[2], ARGV[3]) or false
end

if mode == 'page' then
  local next_cursor, entries = unpack(redis.call('HSCAN', KEYS[1], ARGV[3], 'COUNT', ARGV[4]))
  local live = {}
  for offset = 1, #entries, 2 do
    if is_live(KEYS[2], entries[offset]) then
      live[#live + 1] = entries[offset]
      live[#live + 1] = entries[offset + 1]
    end
  end
  return { next_cursor, live }
end

if mode == 'totals' then
  local totals = {}
  for index = 1, #KEYS / 2 do
    local values, expiries = KEYS[index * 2 - 1], KEYS[index * 2]
    local total = amount(values, '')
    for _, key in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', now)) do
      total = add(total, amount(values, key), -1)
    end
    totals[index] = total
  end
  return totals
end

local function step(index)
  return KEYS[index * 2 - 1], KEYS[index * 2], unpack(ARGV, index * 5 - 2, index * 5 + 2)
end

for index = 1, #KEYS / 2 do
  local values, expiries, action, key, value, limit = step(index)
  remove_expired(values, expiries)
  if (action == 'absent' and get(values, expiries, key))
    or (action == 'equal' and get(values, expiries, key) ~= value)
    or (action == 'fewer' and not is_live(expiries, key) and redis.call('ZCARD', expiries) >= tonumber(limit))
    or (action == 'spend' and add(amount(values, ''), value, 1) > limit) then
    return index
  end
end
if mode == 'try' then return 0 end

for index = 1, #KEYS / 2 do
  local values, expiries, action, key, value, limit, expires = step(index)
  if action == 'put' then
    put(values, expiries, key, value, expires)
  elseif action == 'keep' and tonumber(redis.call('ZSCORE', expiries, key) or 0) < tonumber(expires) then
    put(values, expiries, key, value, expires)
  elseif action == 'delete' then
    remove(values, expiries, key)
  elseif action == 'clear' then
    redis.call('DEL', values, expiries)
  elseif action == 'trim' then
    for _, oldest in ipairs(redis.call('ZRANGE', expiries, 0, -1 - tonumber(limit))) do
      remove(values, expiries, oldest)
    end
  elseif action == 'spend' then
    redis.call('HSET', values, '', add(amount(values, ''), value, 1))
    put(values, expiries, key, add(amount(values, key), value, 1), expires)
  elseif action == 'refund' and get(values, expiries, key) then
    local spent = amount(values, key)
    local refunded = spent < value and spent or value
    redis.call('HSET', values, key, add(spent, refunded, -1), '', add(amount(values, ''), refunded, -1))
  end
end
return 0
