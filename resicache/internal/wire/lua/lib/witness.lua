-- Replies the primary's record, unless the server takes no writes. This one changes nothing.
redis.call('PEXPIRE', KEYS[1], '0', 'GT')
return redis.call('GET', KEYS[1]) or ''
