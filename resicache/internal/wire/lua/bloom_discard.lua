-- Removes the unfinished filter of one build or, with no grant, any filter.
return each(1, function(key, grant)
  if grant ~= '' and not building(key, grant) then return 'F' end
  redis.call('DEL', key)
  filters[key] = nil
  return 'S'
end)
