-- A mark is 'M' and one record per writer: token (11), deadline (13).
local HOUR = 3600000 -- no real deadline is this far off

local function deadline_of_mark(record) return tonumber(string.sub(record, 12)) or 0 end

-- The records that are not overdue, but for that of one token.
local function live_marks(key, kind, except)
  local live = {}
  if kind ~= 'mark' then return live end
  local entry = redis.call('GET', key)
  for at = 2, #entry - 23, 24 do
    local record = string.sub(entry, at, at + 23)
    local token, left = string.sub(record, 1, 11), deadline_of_mark(record) - now
    if left > 0 and left < HOUR and token ~= except then
      live[#live + 1] = record
    end
  end
  return live
end

-- Replaces whatever the entry holds by these records. A full server lets a script
-- SET only after another write. That cannot be DEL: in a migrating slot, a
-- deleted key is out of the script's reach.
local function leave_only(records, key, kind, head)
  wake(key, kind, head)
  if #records == 0 then return redis.call('DEL', key) end
  local latest = 0
  for _, record in ipairs(records) do latest = math.max(latest, deadline_of_mark(record)) end
  redis.call('PEXPIRE', key, text(latest - now))
  redis.call('SET', key, 'M' .. table.concat(records), 'PX', text(latest - now))
end
