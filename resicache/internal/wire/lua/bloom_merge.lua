-- Renews a build's lease and merges a chunk of its bits, if any, with those
-- that writers have added meanwhile. It has the call to itself, with two
-- scratch keys in the filter's slot. Replies S, or F if the build is over.
local key, ours, theirs = KEYS[1], KEYS[2], KEYS[3]
local grant, lease, offset, chunk = ARGV[5], ARGV[6], HEADER + tonumber(ARGV[7]), ARGV[8]

if not building(key, grant) then return 'F' end
redis.call('PEXPIRE', key, lease)
if chunk ~= '' then
  redis.call('SET', ours, chunk, 'PX', lease)
  redis.call('SET', theirs, redis.call('GETRANGE', key, text(offset), text(offset + #chunk - 1)), 'PX', lease)
  redis.call('BITOP', 'OR', ours, ours, theirs)
  redis.call('SETRANGE', key, text(offset), redis.call('GET', ours))
  redis.call('DEL', ours, theirs)
end
return 'S'
