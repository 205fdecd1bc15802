-- Sends a file's requests in turn, and counts the answers by their refusal's reason.
-- Its arguments are that file, the pause before each write in milliseconds, and the requests in a write.

-- Each request gets a number of its own in place of this text, which has as many characters.
local PLACEHOLDER = "##########"

local threads = {}
local templates = {}
local pause, pipelined
local sent = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for template in file:read("*a"):gmatch("(%Z+)%z") do
    local parts = {}
    for part in (template .. PLACEHOLDER):gmatch("(.-)" .. PLACEHOLDER) do
      table.insert(parts, part)
    end
    table.insert(templates, parts)
  end
  file:close()
  pause, pipelined = tonumber(args[2]), tonumber(args[3])
  reasons = {}
end

function delay()
  return pause
end

function request()
  local requests = {}
  for place = 1, pipelined do
    sent = sent + 1
    requests[place] = table.concat(templates[sent % #templates + 1], string.format("%010d", sent))
  end
  return table.concat(requests)
end

function response(status, _, body)
  local reason = body:match('"reason":"([%w_]+)"') or (status == 200 and "allowed" or "http_" .. status)
  reasons[reason] = (reasons[reason] or 0) + 1
end

function done()
  for _, thread in ipairs(threads) do
    for reason, count in pairs(thread:get("reasons")) do
      print(string.format("answers %s %d", reason, count))
    end
  end
end
