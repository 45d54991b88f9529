-- Spins in traces: a bare one, one that spills and calls C, and one in a coroutine.
local function bare()
  local sum = 0
  for i = 1, 1e5 do sum = bit.bxor(sum + i, 7) end
  return sum
end

local function spilling()
  local a, b, c, d, e, f = 1, 2, 3, 4, 5, 6
  for i = 1, 2e3 do a, b, c, d, e, f = math.sin(b + i), c + a, d + b, e + c, f * 0.5, a + d end
  return a + b + c + d + e + f
end

local resumed = coroutine.wrap(function() while true do coroutine.yield(spilling()) end end)
while os.clock() < 1 do
  bare()
  spilling()
  resumed()
end
