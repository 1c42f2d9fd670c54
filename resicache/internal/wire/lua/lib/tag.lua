-- A tag holds '1T' and a version, which has the layout of a grant. No tag gets one twice,
-- or values that were invalidated would be hits again. On a young primary it lives for a
-- second, like an entry: some writers still renew the tag on the old one.
local function new_version(key, token, life)
  local version = identity .. token .. stamp
  redis.call('SET', key, '1T' .. version, 'PX', lifetime(version, life))
  return version
end

