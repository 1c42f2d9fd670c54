-- Places or renews a writer's mark, in place of any value or lease. A writer
-- whose commit is in doubt `replaces` its mark by one under a token that all
-- such writers share, so that failing writes do not pile up.
-- Replies S, or F when the key has too many writers.
local MAX_WRITERS = 1024

return each(3, function(key, token, lifetime, replaces)
  local kind, head = read(key)
  local records = live_marks(key, kind, replaces)
  local own = token .. deadline_in(lifetime)
  local at = #records + 1
  for i, record in ipairs(records) do
    if string.sub(record, 1, 11) == token then
      at = i
      if deadline_of_mark(record) > deadline_of_mark(own) then own = record end
    end
  end
  if at > MAX_WRITERS then return 'F' end
  records[at] = own
  leave_only(records, key, kind, head)
  return 'S'
end)
