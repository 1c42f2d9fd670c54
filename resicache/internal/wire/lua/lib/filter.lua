-- A Bloom filter is one string: a 64-byte header, then the bits. Eviction takes
-- its parameters, its state and its build's grant along with them.
local HEADER = 64
local filters = {}

-- The filter at key, or false if there is none that is whole.
local function filter_at(key)
  if filters[key] == nil then
    local head = head_of(key, '48')
    local tag = string.sub(head, 1, 2)
    local bits, hashes = tonumber(string.sub(head, 38, 47)), tonumber(string.sub(head, 48, 49))
    filters[key] = (tag == '1B' or tag == '1R') and bits and hashes and bits > 0
      and redis.call('STRLEN', key) == HEADER + bits / 8
      and {head = head, ready = tag == '1R', bits = bits, hashes = hashes}
      or false
  end
  return filters[key]
end

-- The i-th bit of a key, from its two hashes. Go's builder computes the same.
local function position(filter, h1, h2, i)
  return text(HEADER * 8 + (h1 % filter.bits + i * (h2 % filter.bits) + i * i * i) % filter.bits)
end

local function building(key, grant)
  local filter = filter_at(key)
  return filter and not filter.ready and grant_of(filter.head) == grant
end
