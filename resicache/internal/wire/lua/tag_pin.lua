-- Gives a tag's version to a load that will list it, and keeps the tag for `life`.
-- A tag that is missing, or that a failover may have revived, is born again.
-- Replies M (marked), or Redis's stamp and the version.
return each(2, function(key, token, life)
  local kind, head = read(key)
  if kind == 'mark' and live_marks(key).count > 0 then return 'M' end
  if kind ~= 'tag' or not trusted(head) then return stamp .. new_version(key, token, life) end
  local version = grant_of(head)
  life = lifetime(version, life)
  if redis.call('PTTL', key) < tonumber(life) then redis.call('PEXPIRE', key, life) end
  return stamp .. version
end)
