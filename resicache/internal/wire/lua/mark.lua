-- Places or renews a writer's mark, in place of any value or lease. A writer
-- whose commit is in doubt `replaces` its mark by one under a token that all
-- such writers share, so that failing writes do not pile up.
-- Replies as `done` does, or F when the key has too many writers.
local MAX_WRITERS = 1024

return each_then_write(3, function(key, token, lifetime, replaces)
  local marks = live_marks(key)
  remove(marks, replaces)
  if marks.count >= MAX_WRITERS and not marks.places[token] then return 'F' end
  local reply = done(marks, token)
  put(marks, token, deadline_in(lifetime))
  leave_only(marks)
  return reply
end)
