-- Stores a value or an absence, if the grant is still in the entry: the fence.
-- If it carries another shape's answer, it lives no longer than that one's `deadline`.
-- Replies S (stored) or F (fenced out).
local spent = '0000000000000' .. stamp -- no deadline, then the value version

return each(6, function(key, grant, tag, ttl, fresh, deadline, body)
  local kind, head = read(key)
  if grant_of(head) ~= grant then return 'F' end
  -- A spent grant stays in the value, so that a resent fill knows that it was stored.
  local already_filled = kind == 'value' and deadline_of(head) == 0
  if already_filled then return 'S' end
  if not granted(kind, head) then return 'F' end
  local allowed = lifetime(grant, ttl)
  if deadline ~= '' then allowed = text(math.max(math.min(tonumber(allowed), tonumber(deadline) - now), 1)) end
  if allowed ~= ttl then
    ttl = allowed
    fresh = string.format('%011d', math.min(tonumber(fresh), tonumber(allowed)))
  end
  redis.call('SET', key, tag .. grant .. spent .. fresh .. body, 'PX', ttl)
  wake(key, kind, head)
  return 'S'
end)
