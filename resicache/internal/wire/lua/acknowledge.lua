-- Tells writers how far a member has applied the announcements. An
-- acknowledgement covers all before it, so each writer gets only the last.
local last = {}
each(2, function(_, writer, message) last[writer] = message end)
for writer, message in pairs(last) do redis.call('PUBLISH', channels .. 'acks:' .. writer, message) end
return 'S'
