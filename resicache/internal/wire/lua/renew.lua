-- Extends a grant that is still held. A value's TTL is never touched.
return each(2, function(key, grant, lease)
  local kind, head = read(key)
  if grant_of(head) ~= grant or not granted(kind, head) then return 'F' end
  lease = lifetime(grant, lease)
  if kind == 'lease' then
    redis.call('PEXPIRE', key, lease)
  else
    redis.call('SETRANGE', key, AT_DEADLINE, deadline_in(lease))
  end
  return 'S'
end)
