-- Removes the writer's own mark. If the mark was lost meanwhile, a value or a
-- lease from before the commit may be there instead, so those go too.
return each_then_write(1, function(key, token)
  local marks = live_marks(key)
  local reply = done(marks, token)
  remove(marks, token)
  leave_only(marks)
  return reply
end)
