-- Reads the primary's record; docs/format.md has the layout. Given the token of a
-- witness that was just loaded, it first replaces the record, if that is still `seen`.
-- `known` is the record that the caller has gone by so far, if any.
-- Replies the stamp, the identity that INFO names or zeros, and the record if there is one.
local LIFETIME, NO_IDENTITY = '2592000000', '00000000'
local key, token, seen, known, switch_time = KEYS[1], ARGV[5], ARGV[6], ARGV[7], tonumber(ARGV[8])

-- pcall, because an ACL may deny it.
local function info(section)
  local reply = redis.pcall('INFO', section)
  return type(reply) == 'string' and reply or ''
end

redis.call('PEXPIRE', key, LIFETIME) -- a write: a replica refuses it, and after it a full server allows more
local replication = info('replication')
if string.find(replication, 'role:slave') then return {err = 'READONLY the server is a replica'} end
local named = string.match(replication, 'master_replid:(%w%w%w%w%w%w%w%w)')
local record = head_of(key, '44')

-- Since when the server has been this primary, and until when it is young.
local function times()
  for _, earlier in ipairs({record, known}) do
    if #earlier == 45 and string.sub(earlier, 1, 8) == named then return string.sub(earlier, 20) end
  end
  local since, promoted = now, record ~= '' or known ~= ''
  if named then promoted = not string.find(replication, 'second_repl_offset:%-1') end
  if not promoted then
    local uptime = tonumber(string.match(info('server'), 'uptime_in_seconds:(%d+)') or '0')
    since = now - 1000 * math.max(uptime - 1, 0) -- it may be rounded up
  end
  return string.format('%013d%013d', since, promoted and now + switch_time or 0)
end

if token ~= '' and record == seen then
  record = (named or string.sub(token, 1, 8)) .. token .. times()
  redis.call('SET', key, record, 'PX', LIFETIME)
end
return stamp .. (named or NO_IDENTITY) .. record
