-- Replies A (absent), P (perhaps present), B (being built) or L (lost).
return each(2, function(key, h1, h2)
  local filter = filter_at(key)
  if not filter or not trusted(filter.head) then return 'L' end
  if not filter.ready then return 'B' end
  h1, h2 = tonumber(h1), tonumber(h2)
  for i = 0, filter.hashes - 1 do
    if redis.call('GETBIT', key, position(filter, h1, h2, i)) == 0 then return 'A' end
  end
  return 'P'
end)
