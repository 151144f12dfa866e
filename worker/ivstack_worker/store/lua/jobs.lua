-- Jobs, from their acceptance to their deletion.

local BUCKETS = {0.25, 1, 5, 15, 60, 300, 1800, 7200}

local function drop_steps(job)
  call('UNLINK', key('job', job, 'ready'), key('job', job, 'attempts'), key('job', job, 'outputs'))
  for _, lease in ipairs(call('ZRANGE', key('leases'), 0, -1)) do
    if lease:match('^%S+') == job then call('ZREM', key('leases'), lease) end
  end
  call('ZREM', key('turns'), job)
  call('HDEL', key('reserved'), job)
end

local function end_job(job, status, ...)
  local seconds, owner = now - field(job, 'created_at'), field(job, 'owner')
  drop_steps(job)
  call('HSET', key('job', job), 'status', status, 'finished_at', now, ...)
  if status ~= 'succeeded' then call('UNLINK', key('job', job, 'residuals')) end
  local bytes = call('HGET', key('job', job, 'residuals'), 'parquet:size') or 0
  for _, name in ipairs({'spec', 'result'}) do bytes = bytes + call('HSTRLEN', key('job', job), name) end
  account(key('job', job), bytes)
  call('SREM', key('active'), job)
  call('SREM', key('owner', owner, 'active'), job)
  if call('EXISTS', key('owner', owner, 'active')) == 0 then
    call('ZREM', key('shares'), owner)
    call('DEL', key('owner', owner, 'clock'))
  end
  call('SREM', key('dataset', field(job, 'dataset'), 'active'), job)
  call('ZADD', key('ended'), now, job)
  redis.pcall('PUBLISH', key('endings'), job) -- A Redis user may have no right to channels.
  call('HINCRBY', key('stats'), status, 1)
  call('HINCRBYFLOAT', key('stats'), 'seconds', seconds)
  for _, bound in ipairs(BUCKETS) do
    call('HINCRBY', key('stats'), 'le:' .. bound, seconds <= bound and 1 or 0)
  end
end

-- The job carries the API's `limit` and `cache`, so that every worker heeds the same.
function operations.submit(job, owner, dataset, source, spec, idempotency, digest, filename,
    preset, most, needs, keeps, cache, limit, ...)
  local retries, bytes = key('owner', owner, 'idempotency'), #spec + keeps
  local inline = source == 'inline' and dataset_bytes(dataset) or 0
  local refused = call('HEXISTS', retries, idempotency) == 1 and {'repeat'}
    or source ~= 'bundled' and not dataset_bytes(dataset) and {'gone'}
    or call('SCARD', key('owner', owner, 'active')) >= tonumber(most) and {'full'}
    or bytes + needs > select(2, memory(limit)) and {'too large', bytes + needs, memory(limit)}
    or over_quota(owner, bytes + inline, limit, ...)
    or no_room(bytes, tonumber(needs), limit)
  if source == 'inline' then (refused and operations.delete_dataset or keep_dataset)(dataset) end
  if refused then return refused end
  if idempotency ~= '' then call('HSET', retries, idempotency, job) end
  call('HSET', key('job', job), 'id', job, 'owner', owner, 'dataset', dataset, 'source', source,
    'spec', spec, 'idempotency', idempotency, 'digest', digest, 'status', 'queued',
    'created_at', now, 'done', 0, 'total', 2, 'fits_run', 0, 'fits_reused', 0,
    'filename', filename, 'preset', preset, 'needs', needs, 'keeps', keeps,
    'limit', limit, 'cache', cache, 'spent', call('GET', key('owner', owner, 'clock')) or 0)
  account(key('job', job), bytes)
  call('ZADD', key('owner', owner, 'jobs'), 0, job)
  call('SADD', key('active'), job)
  call('SADD', key('owner', owner, 'active'), job)
  call('SADD', key('dataset', dataset, 'active'), job)
  offer(job, 'plan')
  return false
end

function operations.cancel(job)
  if is_active(job) then end_job(job, 'canceled') end
end

function operations.delete_job(job)
  local owner, dataset = field(job, 'owner'), field(job, 'dataset')
  if not owner then return false end
  if field(job, 'source') == 'inline' then
    for _, user in ipairs(call('SMEMBERS', key('dataset', dataset, 'active'))) do
      if user ~= job then return user end
    end
  end
  operations.cancel(job)
  if field(job, 'source') == 'inline' then operations.delete_dataset(dataset) end
  call('HDEL', key('owner', owner, 'idempotency'), field(job, 'idempotency'))
  call('ZREM', key('owner', owner, 'jobs'), job)
  call('ZREM', key('ended'), job)
  account(key('job', job), 0)
  call('UNLINK', key('job', job), key('job', job, 'residuals'))
  note_deletion()
  return false
end
