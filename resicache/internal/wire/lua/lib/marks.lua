-- A mark is 'M' and one record per writer: token (11), deadline (13).
-- A call may carry hundreds of operations on one mark of a thousand records,
-- so it reads each entry once, changes it in memory, and writes it at the end.
local HOUR = 3600000 -- no real deadline is this far off

-- Adds a writer's record, or moves its deadline, but never back. `records` keeps
-- the stored order, with '' for one that was removed.
local function put(marks, token, deadline)
  local at = marks.places[token]
  if not at then
    at = #marks.records + 1
    marks.places[token] = at
    marks.count = marks.count + 1
  elseif marks.deadlines[at] > tonumber(deadline) then
    return
  end
  marks.records[at] = token .. deadline
  marks.deadlines[at] = tonumber(deadline)
end

-- The reply of a change that is made: S, or SA if the writer's own mark was absent before it.
local function done(marks, token) return marks.places[token] and 'S' or 'SA' end

local function remove(marks, token)
  local at = marks.places[token]
  if not at then return end
  marks.places[token] = nil
  marks.count = marks.count - 1
  marks.records[at] = ''
  marks.deadlines[at] = 0
end

local function read_marks(key)
  local kind, head = read(key)
  local marks = {key = key, kind = kind, head = head, count = 0, places = {}, records = {}, deadlines = {}}
  if kind ~= 'mark' then return marks end
  local entry = redis.call('GET', key)
  for at = 2, #entry - 23, 24 do
    local deadline = string.sub(entry, at + 11, at + 23)
    local left = (tonumber(deadline) or 0) - now
    if left > 0 and left < HOUR then put(marks, string.sub(entry, at, at + 10), deadline) end
  end
  return marks
end

local marks_by_key = {}

-- The records that are not overdue, as this call has left them so far.
local function live_marks(key)
  marks_by_key[key] = marks_by_key[key] or read_marks(key)
  return marks_by_key[key]
end

-- A full server lets a script SET only after another write. That cannot be DEL:
-- in a migrating slot, a deleted key is out of the script's reach.
local function write_marks(marks)
  wake(marks.key, marks.kind, marks.head)
  if marks.count == 0 and marks.instead then return marks.instead() end
  if marks.count == 0 then return redis.call('DEL', marks.key) end
  local latest = 0
  for _, deadline in ipairs(marks.deadlines) do latest = math.max(latest, deadline) end
  local left = text(latest - now)
  redis.call('PEXPIRE', marks.key, left)
  redis.call('SET', marks.key, 'M' .. table.concat(marks.records), 'PX', left)
end

local to_write = {}

-- Has these records replace whatever their entry holds, at the end of each_then_write.
-- If there are none, the entry is deleted, unless marks.instead is set to write something else.
local function leave_only(marks)
  if marks.queued then return end
  marks.queued = true
  to_write[#to_write + 1] = marks
end

local function each_then_write(arity, operation)
  local replies = each(arity, operation)
  for _, marks in ipairs(to_write) do write_marks(marks) end
  return replies
end
