-- Cuts a value's TTL to the grace period, if it is still the value that a
-- hit saw and has longer than that to live.
return each(2, function(key, version, grace)
  local kind, head = read(key)
  if kind ~= 'value' or version_of(head) ~= version then return 'F' end
  if redis.call('PTTL', key) <= tonumber(grace) then return 'F' end
  redis.call('PEXPIRE', key, grace)
  -- Readers see the new lifetime, and do not ask again.
  local age = now - tonumber(string.sub(version, 1, 13))
  redis.call('SETRANGE', key, AT_TTL, string.format('%011d', math.max(age, 0) + tonumber(grace)))
  return 'S'
end)
