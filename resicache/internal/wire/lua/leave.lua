-- Takes a member that has stopped serving copies off the roster.
redis.call('HDEL', KEYS[1], '@' .. ARGV[5])
return 'S'
