-- Makes the filter ready, if it is still this build's: any other may lack keys.
return each(2, function(key, grant, lifetime)
  local filter = filter_at(key)
  if not filter or grant_of(filter.head) ~= grant then return 'F' end
  if not filter.ready then
    redis.call('PEXPIRE', key, lifetime)
    redis.call('SETRANGE', key, '1', 'R')
    filters[key] = nil
  end
  return 'S'
end)
