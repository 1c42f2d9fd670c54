-- Numbers and publishes one announcement for all the changes in this call.
-- Replies "<incarnation> <sequence> <ms unsettled>", then "<member> <ms of lease>"
-- for each member that the writer must wait for.
local known, writer = ARGV[5], ARGV[6]
local roster = open(known)
local live = members()

if #live > 0 then
  roster.sequence = redis.call('HINCRBY', key, 'sequence', '1')
  publish(roster, writer .. table.concat(each(3, function(_, _, _, changes) return changes end)))
end
return table.concat({roster.incarnation, text(roster.sequence), text(math.max(roster.settled - now, 0)), table.concat(live, ' ')}, ' ')
