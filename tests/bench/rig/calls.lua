-- Sends the calls of a plan that load.py wrote, and checks every answer.
-- wrk does not say which connection an answer came on, so a plan of several calls needs a thread
-- for each connection.

local threads = {}
local plan, expected
local callers = {}
-- Joining a large request for each call would take most of the load's core, and leave the proxy idle.
local MAX_PREBUILT_BYTES = 300 * 2 ^ 20
local joined = {}

local function join(call, caller)
  return call.head .. callers[caller] .. call.rest
end

function setup(thread)
  thread:set("number", #threads)
  table.insert(threads, thread)
end

local function read(path)
  local file = assert(io.open(path, "rb"))
  local content = file:read("*a")
  file:close()
  return content
end

function init(args)
  plan = dofile(args[1])
  for lines in read(plan.callers):gmatch("(%Z*)%z") do
    table.insert(callers, lines)
  end
  for _, call in ipairs(plan.calls) do
    call.head, call.rest, call.text = read(call.head), read(call.rest), read(call.text)
  end
  if #plan.calls == 1 and #join(plan.calls[1], 1) * #callers <= MAX_PREBUILT_BYTES then
    for caller = 1, #callers do
      joined[caller] = join(plan.calls[1], caller)
    end
  end
  math.randomseed(plan.first + number + 1)
  -- wrk asks the first thread for one request that it never sends.
  turn = number == 0 and -1 or 0
  right, wrong, example, answered_at = 0, 0, "", 0
end

function request()
  local caller = plan.shuffled and math.random(#callers) or (plan.first + turn) % #callers + 1
  turn = turn + 1
  expected = plan.calls[#plan.calls == 1 and 1 or math.random(#plan.calls)]
  return joined[caller] or join(expected, caller)
end

function response(status, _, body)
  -- Lua interns strings, so even a large body is compared at the speed of memcmp.
  local is_met = body == expected.text or not expected.whole and body:find(expected.text, 1, true)
  answered_at = os.time()
  if is_met and status == expected.status then
    right = right + 1
  else
    wrong = wrong + 1
    example = status .. " " .. body:sub(1, 400):gsub("%c", " ")
  end
  if right + wrong == plan.limit then
    wrk.thread:stop()
    print("limit reached")
  end
end

function done(summary, latency)
  local errors = summary.errors
  local sums, silence = { turn = 0, right = 0, wrong = 0 }, 0
  for _, thread in ipairs(threads) do
    for name, sum in pairs(sums) do
      sums[name] = sum + thread:get(name)
    end
    silence = math.max(silence, os.time() - thread:get("answered_at"))
    if thread:get("wrong") > 0 then
      print("a wrong answer: " .. thread:get("example"))
    end
  end
  print(string.format(
    '{"sent":%d,"right":%d,"wrong":%d,"lost":%d,"silence":%d,"slowest_us":%d,"duration_us":%d}',
    sums.turn, sums.right, sums.wrong, errors.connect + errors.read + errors.write + errors.timeout,
    silence, latency.max, summary.duration
  ))
end
