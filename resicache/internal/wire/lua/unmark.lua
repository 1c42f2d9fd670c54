-- Removes the writer's own mark. If the mark was lost meanwhile, a value or a
-- lease from before the commit may be there instead, so those go too.
return each(1, function(key, token)
  local kind, head = read(key)
  leave_only(live_marks(key, kind, token), key, kind, head)
  return 'S'
end)
