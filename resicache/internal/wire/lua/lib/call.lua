-- What every script starts with. One call carries many operations: each has a
-- key in KEYS and its arguments in ARGV, after the four that all of them share.
-- The client may send any call twice, and the first copy may land late.
local identity = ARGV[1] -- of this primary
local checks_identity = ARGV[2] == '1' -- false with StoreOptions.NoFailoverFence
local channels = ARGV[3] -- the prefix of their names
local young_until = tonumber(ARGV[4]) -- see lib/entry.lua

-- Redis's clock, in microseconds as text (Lua would round it) and in milliseconds.
local time = redis.call('TIME')
local stamp = string.format('%010d%06d', tonumber(time[1]), tonumber(time[2]))
local now = tonumber(string.sub(stamp, 1, 13))

-- Commands get numbers as text: Redis 7.2.0 to 7.2.4 would print a large round one with an exponent.
local function text(number) return string.format('%d', number) end

local function each(arity, operation)
  local replies, keys, args = {}, KEYS, ARGV
  for i = 1, #keys do
    local at = 4 + (i - 1) * arity
    replies[i] = operation(keys[i], args[at + 1], args[at + 2], args[at + 3], args[at + 4], args[at + 5], args[at + 6])
  end
  return replies
end

-- The first bytes of a string. A key of another type reads as empty.
local function head_of(key, last)
  local head = redis.pcall('GETRANGE', key, '0', last)
  if type(head) == 'string' then return head end
  if not string.find(head.err, 'WRONGTYPE') then error(head) end
  return ''
end

-- Entries and filters both carry a grant: identity, token and stamp.
local function grant_of(head) return string.sub(head, 3, 37) end
local function identity_of(head) return string.sub(head, 3, 10) end
local function token_of(head) return string.sub(head, 11, 21) end

-- What another primary wrote may have been revived by a failover.
local function trusted(head)
  return not checks_identity or identity_of(head) == identity
end
