-- Adds a key to the filter, ready or not. SETBIT would recreate an evicted
-- filter, so a missing one is left missing; one that cannot be read is removed.
local opened = {}

return each(2, function(key, h1, h2)
  local filter = filter_at(key)
  if not opened[key] then
    opened[key] = true
    -- Either is a write, after which a full server allows SETBIT.
    if filter then redis.call('PEXPIRE', key, text(math.max(redis.call('PTTL', key), 1))) else redis.call('DEL', key) end
  end
  if not filter then return 'F' end
  h1, h2 = tonumber(h1), tonumber(h2)
  for i = 0, filter.hashes - 1 do redis.call('SETBIT', key, position(filter, h1, h2, i), '1') end
  return 'S'
end)
