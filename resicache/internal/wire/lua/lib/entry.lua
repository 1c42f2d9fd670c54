-- An entry's header; ../../entry.go has the layout.
local AT_TOKEN, AT_DEADLINE, AT_TTL = '10', '37', '66'

local function read(key)
  local head = head_of(key, '76')
  if head == '' then return 'none', head end
  local tag = string.sub(head, 1, 2)
  if tag == '1L' and #head == 38 then return 'lease', head end
  if (tag == '1V' or tag == '1A' or tag == '2V') and #head == 77 then return 'value', head end
  if tag == '1T' and #head == 37 then return 'tag', head end
  if string.sub(tag, 1, 1) == 'M' then return 'mark', head end
  return 'none', head
end

local function version_of(head) return string.sub(head, 51, 66) end
local function deadline_of(head) return tonumber(string.sub(head, 38, 50)) or 0 end
local function deadline_in(ms) return string.format('%013d', now + tonumber(ms)) end

-- A lease lives as long as its key. A value's refresh grant has a deadline of its own.
local function granted(kind, head)
  return kind == 'lease' or (kind == 'value' and deadline_of(head) > now)
end

-- A primary is young while some clients may still write to the one that it replaced.
-- Their invalidations never reach it, so a grant from that time ends after a second,
-- with whatever it fills. `young_until` says nothing of another primary's grant.
local YOUNG_LIFE = 1000

local function lifetime(grant, wanted)
  local stamped = tonumber(string.sub(grant, 20, 32))
  if not checks_identity or (stamped >= young_until and string.sub(grant, 1, 8) == identity) then return wanted end
  return text(math.max(math.min(tonumber(wanted), stamped + YOUNG_LIFE - now), 1))
end

-- The whole entry, for a second after a load that others waited for has stored nothing.
local IN_VAIN = '1N'

-- A lease ends in '-', or in 'n' if it replaced IN_VAIN. Once someone waits, these become 'W' and 'N'.
local function flag_of(head) return string.sub(head, 38) end
local function waited_for(kind, head) return kind == 'lease' and (flag_of(head) == 'W' or flag_of(head) == 'N') end

-- pcall, because an ACL may deny the channel; waiters then poll.
local function wake(key, kind, head)
  if waited_for(kind, head) then redis.pcall('PUBLISH', channels .. 'wake', key) end
end
