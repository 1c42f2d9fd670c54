-- Gives up the caller's own grant, by token, since an acquire whose reply was
-- lost has no more than that. A value under a refresh grant is dropped, or kept
-- with no refresh for `backoff` milliseconds. A load that was `in_vain` says so
-- to its waiters, or they would take the lease one by one and each do the same.
return each(3, function(key, token, backoff, in_vain)
  local kind, head = read(key)
  if token_of(head) ~= token or not granted(kind, head) then return 'F' end
  -- A lease that nobody has met passes on what it inherited. Else a slow waiter of the
  -- load before would find the lease after this one unflagged, and wait again.
  if in_vain == '1' and kind == 'lease' and flag_of(head) ~= '-' then
    redis.call('PEXPIRE', key, '1000') -- a write, after which a full server allows SET
    redis.call('SET', key, IN_VAIN, 'PX', '1000')
  elseif kind == 'lease' or backoff == 'drop' then
    redis.call('DEL', key)
  else
    redis.call('SETRANGE', key, AT_TOKEN, '-----------' .. stamp .. deadline_in(backoff))
  end
  wake(key, kind, head)
  return 'S'
end)
