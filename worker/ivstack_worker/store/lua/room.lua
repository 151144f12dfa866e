-- Room in Redis. A job `needs` bytes while it runs, and `keeps` some for good. It starts once they
-- can be reserved, and new data are taken only if every unfinished job could still run alone.

-- The cache of fits. An entry weighs at least 16 KiB, which bounds their number.

local function weight(entry) return math.max(call('STRLEN', entry), 16384) end

local function evict(entry)
  call('DECRBY', key('cached_bytes'), weight(entry))
  call('ZREM', key('cached'), entry)
  call('UNLINK', entry)
end

-- Evicts the least recently used entries while `needed()` holds. A Redis that drops keys by itself
-- makes the count of bytes drift, so that starts anew when no entry is left.
local function evict_while(needed)
  for _ = 1, call('ZCARD', key('cached')) do
    if not needed() then return end
    evict(call('ZRANGE', key('cached'), 0, 0)[1])
  end
  call('SET', key('cached_bytes'), 0)
end

local function cached() return tonumber(call('GET', key('cached_bytes'))) or 0 end

-- Inline data make a new data set each time, so those with the same content share a scope.
local function scope(dataset) return call('HGET', key('dataset', dataset), 'scope') or dataset end

local function cache_key(job, name)
  return key('cache', scope(field(job, 'dataset')), field(job, 'owner'), name)
end

local function memory(limit)
  local info = call('INFO', 'memory')
  local ceiling = tonumber(info:match('\nmaxmemory:(%d+)'))
  local most = math.min(tonumber(limit) or math.huge, ceiling > 0 and 0.75 * ceiling or math.huge)
  return tonumber(info:match('\nused_memory:(%d+)')), most
end

function operations.memory(limit) return {memory(limit)} end

-- Whether `bytes` more fit. The cache gives way if that helps.
local function make_room(bytes, limit)
  local used, most = memory(limit)
  while used + bytes > most and used + bytes - cached() <= most do
    local enough = cached() - (used + bytes - most)
    evict_while(function() return cached() > enough end)
    used = memory(limit)
  end
  return used + bytes <= most
end

local function reserved()
  local total = 0
  for _, bytes in ipairs(call('HVALS', key('reserved'))) do total = total + math.max(bytes, 0) end
  return total
end

-- What unfinished jobs will keep, what they hold for now, and the most that one needs.
local function unfinished()
  local keeps, held, needs = 0, 0, 0
  for _, job in ipairs(call('SMEMBERS', key('active'))) do
    local own = amount(job, 'needs')
    keeps, needs = keeps + amount(job, 'keeps'), math.max(needs, own)
    held = held + own - (call('HGET', key('reserved'), job) or own)
  end
  return keeps, held, needs
end

local function over_quota(owner, bytes, limit, share, quota)
  local own, _, most = tonumber(call('HGET', key('usage'), owner)) or 0, memory(limit)
  quota = tonumber(quota) or most * share
  return own + bytes > quota and quota < most and {'over quota', bytes, own, quota}
end

-- Why `bytes` more cannot be stored, if they cannot. A job that `needs` room can wait for it.
local function no_room(bytes, needs, limit)
  local keeps, held, largest = unfinished()
  local working = needs and math.max(largest, needs) - held or math.max(largest - held, reserved())
  return not make_room(bytes + keeps + working, limit)
    and {'no room', bytes + (needs or 0), memory(limit)}
end

function operations.room(owner, bytes, ...)
  return over_quota(owner, tonumber(bytes), ...) or no_room(tonumber(bytes), nil, ...)
end

-- Sets what a job or a data set counts towards its owner's quota.
local function account(record, bytes)
  local owner, before = unpack(call('HMGET', record, 'owner', 'bytes'))
  call('HSET', record, 'bytes', bytes)
  if call('HINCRBY', key('usage'), owner, bytes - (before or 0)) <= 0 then
    call('HDEL', key('usage'), owner)
  end
end

-- Deleted data stay in Redis's file until it is rewritten, which this asks for.
local function note_deletion() call('SET', key('deleted'), now) end

function operations.purged(mark)
  if call('GET', key('deleted')) == mark then call('DEL', key('deleted')) end
end
