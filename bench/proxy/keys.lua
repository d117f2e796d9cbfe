-- For wrk: POSTs with keys. The arguments are a seed, and how many keys to draw before repeating.
dofile("load.lua")

local seed, cycle, sent = 0, 0, 0

function init(args)
  seed, cycle = tonumber(args[1]), tonumber(args[2])
end

function request()
  sent = sent + 1
  local n = sent % cycle
  -- Scattered, as real keys are: keys in order would all land on one page of the index.
  local key = string.format("%08x-%04x-4000-8000-%012x", (n * 1664525 * 1597) % 4294967291, seed, n)
  return wrk.format("POST", nil, {["Idempotency-Key"] = key, Authorization = "Bearer shop"},
    '{"amount": 4999, "currency": "eur"}')
end
