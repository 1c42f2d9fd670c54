-- The roster is a hash of the stores that have a local tier, with:
--   incarnation  identity and stamp of its birth
--   sequence     the number of the last announcement
--   settled      until when members of an earlier roster may still serve copies
--   busy         until when anyone may
--   @<member>    "<listed since> <deadline>"
local LEASE, LIFETIME, NO_IDENTITY = 1000, '60000', '00000000'
local key = KEYS[1]

local function publish(roster, rest)
  return redis.pcall('PUBLISH', channels .. 'changes', roster.incarnation .. string.format('%016d', roster.sequence) .. rest)
end

-- `known` is the incarnation in which the caller last saw members, if any.
local function open(known)
  redis.call('PEXPIRE', key, LIFETIME) -- a write, after which a full server allows more
  local fields = redis.pcall('HMGET', key, 'incarnation', 'sequence', 'settled', 'busy')
  if fields.err and not string.find(fields.err, 'WRONGTYPE') then error(fields) end
  local function number(i) return tonumber(fields[i] or '') end
  local roster = {incarnation = fields[1], sequence = number(2), settled = number(3), busy = number(4)}
  local whole = roster.incarnation and #roster.incarnation == 24 and roster.sequence and roster.settled and roster.busy
  local doubt = false

  if not whole or (identity ~= NO_IDENTITY and string.sub(roster.incarnation, 1, 8) ~= identity) then
    doubt = (roster.busy or 0) > 0
    roster = {incarnation = identity .. stamp, sequence = 0, settled = 0, busy = 0}
    redis.call('DEL', key)
    redis.call('HSET', key, 'incarnation', roster.incarnation, 'sequence', '0', 'settled', '0', 'busy', '0')
    redis.call('PEXPIRE', key, LIFETIME)
    -- A lost roster looks like none. Members of it still listen, though: without
    -- this, a writer that never saw them would not wait for their leases.
    if publish(roster, '-----------') ~= 0 then doubt = true end
  end
  if doubt or (known ~= '' and known ~= roster.incarnation) then
    roster.settled = tonumber(string.sub(roster.incarnation, 9, 21)) + LEASE
    roster.busy = math.max(roster.busy, roster.settled)
    redis.call('HSET', key, 'settled', text(roster.settled), 'busy', text(roster.busy))
  end
  return roster
end

local function listing(record)
  local since, deadline = string.match(record or '', '^(%d+) (%d+)$')
  return tonumber(since or '0'), tonumber(deadline or '0')
end

-- Each live member and the rest of its lease. Overdue ones are pruned.
local function members()
  local live, fields = {}, redis.call('HGETALL', key)
  for i = 1, #fields, 2 do
    if string.sub(fields[i], 1, 1) == '@' then
      local _, deadline = listing(fields[i + 1])
      if deadline > now then
        live[#live + 1] = string.sub(fields[i], 2) .. ' ' .. text(deadline - now)
      else
        redis.call('HDEL', key, fields[i])
      end
    end
  end
  return live
end
