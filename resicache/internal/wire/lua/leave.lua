-- Takes a member that has stopped serving copies off the roster, and tells it so.
-- That message reaches it behind every announcement whose writer waits for it.
-- Replies 'S' if the member is subscribed, and else 'U'.
local member = ARGV[5]
redis.call('HDEL', KEYS[1], '@' .. member)
local receivers = redis.call('PUBLISH', channels .. 'acks:' .. member, 'left')
if receivers == 0 then return 'U' end
return 'S'
