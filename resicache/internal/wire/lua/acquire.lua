-- Takes the grant that a fill must present. Modes:
--   load     a lease, unless there is one, or a value other than the unusable `version`
--   refresh  a grant on the value of that `version`, unless it has one
--   force    a grant on whatever is there, taken from its holder
-- Replies G<grant> (granted), B<grant> or B (busy), N<grant> (busy, and the load
-- before this one was in vain), M (marked), or the entry.
return each(4, function(key, token, lease, mode, version)
  -- The stamp is Redis's. With the token alone, a late copy of this call would
  -- put the same grant back after an invalidation, and a stale fill would land.
  local claim = token .. stamp
  lease = lifetime(identity .. claim, lease)
  if mode ~= 'refresh' and redis.call('SET', key, '1L' .. identity .. claim .. '-', 'NX', 'PX', lease) then
    return 'G' .. identity .. claim
  end

  local kind, head = read(key)
  if kind == 'mark' and live_marks(key).count > 0 then return 'M' end
  if kind ~= 'none' and not trusted(head) then kind = 'none' end
  if granted(kind, head) and token_of(head) == token then return 'G' .. grant_of(head) end
  if kind == 'value' and mode ~= 'load' then
    if mode == 'refresh' and (version_of(head) ~= version or granted(kind, head)) then return 'B' end
    redis.call('SETRANGE', key, '10', claim .. deadline_in(lease))
    return 'G' .. string.sub(head, 3, 10) .. claim
  end
  if mode == 'refresh' then return 'B' end
  if kind == 'value' and version_of(head) ~= version then return redis.call('GET', key) end
  if kind == 'lease' and mode == 'load' and redis.call('PTTL', key) >= 0 then
    local again = string.upper(flag_of(head)) == 'N'
    redis.call('SETRANGE', key, '37', again and 'N' or 'W')
    return (again and 'N' or 'B') .. grant_of(head)
  end
  local flag = '-'
  if kind == 'lease' then flag = flag_of(head) end
  if head == IN_VAIN then flag = 'n' end
  redis.call('SET', key, '1L' .. identity .. claim .. flag, 'PX', lease)
  return 'G' .. identity .. claim
end)
