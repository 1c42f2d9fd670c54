-- Takes the grant that a fill must present.
--
--   the entry is   load                        refresh                  force
--   empty          a new lease                 B                        a new lease
--   a lease        B<grant> or N<grant>        B                        a new lease
--   a value        the entry itself, or a new  a grant on it, if it is  a grant on it
--                  lease if it is `version`    `version` and has none
--   a mark         M                           M                        M
--
-- A grant is replied as G<grant>. B is busy. N is busy, and the load before this one was in vain.
-- The mode `carry` is `load`, but if it replaces the value, it replies R<grant><that entry>.

local function put_lease(key, kind, head, claim, life)
  local flag = '-'
  if kind == 'lease' then flag = flag_of(head) end
  if head == IN_VAIN then flag = 'n' end
  redis.call('SET', key, '1L' .. identity .. claim .. flag, 'PX', life)
  return 'G' .. identity .. claim
end

-- The value keeps being served.
local function grant_on_value(key, head, claim, life)
  redis.call('SETRANGE', key, AT_TOKEN, claim .. deadline_in(life))
  return 'G' .. identity_of(head) .. claim
end

local function wait_for_lease(key, head)
  if string.upper(flag_of(head)) == 'N' then
    redis.call('SETRANGE', key, AT_DEADLINE, 'N')
    return 'N' .. grant_of(head)
  end
  redis.call('SETRANGE', key, AT_DEADLINE, 'W')
  return 'B' .. grant_of(head)
end

return each(4, function(key, token, life, mode, version)
  -- The stamp is Redis's. With the token alone, a late copy of this call would
  -- put the same grant back after an invalidation, and a stale fill would be stored.
  local claim = token .. stamp
  life = lifetime(identity .. claim, life)
  if mode ~= 'refresh' and redis.call('SET', key, '1L' .. identity .. claim .. '-', 'NX', 'PX', life) then
    return 'G' .. identity .. claim
  end

  local kind, head = read(key)
  if kind == 'mark' and live_marks(key).count > 0 then return 'M' end
  if kind ~= 'none' and not trusted(head) then kind = 'none' end
  local resent = granted(kind, head) and token_of(head) == token
  if resent then return 'G' .. grant_of(head) end

  if mode == 'refresh' then
    if kind ~= 'value' or version_of(head) ~= version or granted(kind, head) then return 'B' end
    return grant_on_value(key, head, claim, life)
  elseif mode == 'force' then
    if kind == 'value' then return grant_on_value(key, head, claim, life) end
  else
    if kind == 'value' and version_of(head) ~= version then return redis.call('GET', key) end
    -- A lease that has lost its TTL would never end.
    if kind == 'lease' and redis.call('PTTL', key) >= 0 then return wait_for_lease(key, head) end
    if kind == 'value' and mode == 'carry' then
      local replaced = redis.call('GET', key)
      put_lease(key, kind, head, claim, life)
      return 'R' .. identity .. claim .. replaced
    end
  end
  return put_lease(key, kind, head, claim, life)
end)
