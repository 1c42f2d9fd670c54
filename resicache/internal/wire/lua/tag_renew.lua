-- Unmark and invalidate, for a tag. It removes the mark of `token`, if there is one.
-- With no mark left, the tag gets a new version: were it only deleted, it would be
-- born during the next load, too late for that. A tag that is missing stays so.
return each_then_write(2, function(key, token, life)
  local marks = live_marks(key)
  local reply = done(marks, token)
  remove(marks, token)
  if marks.head ~= '' then
    marks.instead = function()
      redis.call('PEXPIRE', key, life) -- a write, after which a full server allows SET
      new_version(key, token, life)
    end
  end
  leave_only(marks)
  return reply
end)
