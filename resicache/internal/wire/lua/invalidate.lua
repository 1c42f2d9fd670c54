-- Removes a value or a lease, and with it the grant. Writers' marks stay.
return each(0, function(key)
  local kind, head = read(key)
  leave_only(live_marks(key, kind), key, kind, head)
  return 'S'
end)
