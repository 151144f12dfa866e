-- Data sets. Their keys expire until `keep_dataset`, so a broken upload leaves nothing.

local STAGING_SECONDS = 600

-- `left` counts the bytes of this chunk and of those to come, and `size` all of them.
function operations.stage(id, name, chunk, left, size, ...)
  local file = key('dataset', id, 'file')
  local lost = left ~= size and call('EXISTS', file) == 0 and {'lost'}
  local refused = lost or no_room(tonumber(left), nil, ...)
  if refused then
    if call('UNLINK', file) == 1 then note_deletion() end
    return refused
  end
  call('HSET', file, name, chunk)
  call('EXPIRE', file, STAGING_SECONDS)
  return false
end

function operations.describe(id, ...)
  call('HSET', key('dataset', id), ...)
  call('EXPIRE', key('dataset', id), STAGING_SECONDS)
end

local function dataset_bytes(id)
  local size = call('HGET', key('dataset', id, 'file'), 'parquet:size')
  return size and size + call('HSTRLEN', key('dataset', id), 'description')
end

local function keep_dataset(id)
  call('PERSIST', key('dataset', id))
  call('PERSIST', key('dataset', id, 'file'))
  account(key('dataset', id), dataset_bytes(id))
end

function operations.delete_dataset(id)
  local user = call('SRANDMEMBER', key('dataset', id, 'active'))
  local owner = call('HGET', key('dataset', id), 'owner')
  if user or not owner then return user end
  local cached = key('cache', scope(id), owner, '')
  local staged = call('TTL', key('dataset', id)) > 0 -- Its content's fits are another job's.
  call('ZREM', key('owner', owner, 'datasets'), id)
  call('ZREM', key('uploaded'), id)
  account(key('dataset', id), 0)
  call('UNLINK', key('dataset', id), key('dataset', id, 'file'))
  for _, entry in ipairs(staged and {} or call('ZRANGE', key('cached'), 0, -1)) do
    if entry:find(cached, 1, true) then evict(entry) end
  end
  note_deletion()
  return false
end

-- Uploads that were staged side by side may together pass the quota.
function operations.list_dataset(id, owner, ...)
  local refused = not dataset_bytes(id) and {'lost'} or over_quota(owner, dataset_bytes(id), ...)
  if refused then
    operations.delete_dataset(id)
    return refused
  end
  keep_dataset(id)
  call('ZADD', key('owner', owner, 'datasets'), 0, id)
  call('ZADD', key('uploaded'), now, id)
  return false
end
