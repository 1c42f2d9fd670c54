-- Gives up the caller's own grant, by token, since an acquire whose reply was
-- lost has no more than that. A value under a refresh grant is dropped, or kept
-- with no refresh for `backoff` milliseconds.
return each(2, function(key, token, backoff)
  local kind, head = read(key)
  if token_of(head) ~= token or not granted(kind, head) then return 'F' end
  if kind == 'lease' or backoff == 'drop' then
    redis.call('DEL', key)
    wake(key, kind, head)
  else
    redis.call('SETRANGE', key, '10', '-----------' .. stamp .. deadline_in(backoff))
  end
  return 'S'
end)
