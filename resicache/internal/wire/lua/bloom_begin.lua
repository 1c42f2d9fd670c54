-- Starts a build with an empty, unready filter that lives for one lease, unless
-- there is a filter and the mode is not `force`. Replies G<grant> or B.
return each(5, function(key, token, lease, mode, bits, hashes)
  local filter = filter_at(key)
  if filter and trusted(filter.head) then
    if token_of(filter.head) == token then return filter.ready and 'B' or 'G' .. grant_of(filter.head) end
    if mode ~= 'force' then return 'B' end
  end
  local grant = identity .. token .. stamp
  redis.call('SET', key, '1B' .. grant .. string.format('%010d%02d', tonumber(bits), tonumber(hashes)), 'PX', lease)
  redis.call('SETBIT', key, text(HEADER * 8 + tonumber(bits) - 1), '0')
  filters[key] = nil
  return 'G' .. grant
end)
