-- Removes a value or a lease, and with it the grant. Writers' marks stay.
return each_then_write(0, function(key)
  local marks = live_marks(key)
  leave_only(marks)
  return 'S'
end)
