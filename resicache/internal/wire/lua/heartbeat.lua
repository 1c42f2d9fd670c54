-- Reads the roster and, for a member, lists it for one more lease.
-- Replies "<incarnation> <sequence> <ms still busy> <ms listed>".
local known, member = ARGV[5], ARGV[6]
local roster = open(known)
local since = now

if member ~= '' then
  local listed, deadline = listing(redis.call('HGET', key, '@' .. member))
  if deadline > now then since = listed else members() end
  roster.busy = math.max(roster.busy, now + LEASE)
  redis.call('HSET', key, '@' .. member, text(since) .. ' ' .. text(now + LEASE), 'busy', text(roster.busy))
end
return table.concat({roster.incarnation, text(roster.sequence), text(math.max(roster.busy - now, 0)), text(now - since)}, ' ')
