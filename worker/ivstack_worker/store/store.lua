-- Every change of state, each one atomic. Called as: operation, arguments...
-- docs/storage.md lists the keys.

local FORMAT, ATTEMPTS = '1', 3
local BUCKETS = {0.25, 1, 5, 15, 60, 300, 1800, 7200}

local function key(...) return 'ivstack:' .. table.concat({...}, ':') end
local call = redis.call
local time = call('TIME')
local now = time[1] + time[2] / 1e6

local format = call('GET', key('format'))
if not format then
  call('SET', key('format'), FORMAT)
elseif format ~= FORMAT then
  return redis.error_reply('FORMAT ' .. format)
end

local function field(job, name) return call('HGET', key('job', job), name) end
local function is_active(job) return call('SISMEMBER', key('active'), job) == 1 end

-- Scheduling. The job that has had the least worker time goes next, and a new job starts level
-- with the one served last, so neither small nor large jobs wait for long.

local function offer(job, step)
  call('LPUSH', key('job', job, 'ready'), step)
  call('ZADD', key('turns'), field(job, 'spent'), job)
end

local function charge(job, seconds)
  call('ZADD', key('turns'), 'XX', call('HINCRBYFLOAT', key('job', job), 'spent', seconds), job)
end

local function end_job(job, status, ...)
  local seconds = now - field(job, 'created_at')
  call('HSET', key('job', job), 'status', status, 'finished_at', now, ...)
  call('UNLINK', key('job', job, 'ready'), key('job', job, 'attempts'), key('job', job, 'outputs'))
  if status ~= 'succeeded' then call('UNLINK', key('job', job, 'residuals')) end
  for _, lease in ipairs(call('ZRANGE', key('leases'), 0, -1)) do
    if lease:match('^%S+') == job then call('ZREM', key('leases'), lease) end
  end
  call('ZREM', key('turns'), job)
  call('SREM', key('active'), job)
  call('SREM', key('owner', field(job, 'owner'), 'active'), job)
  call('SREM', key('dataset', field(job, 'dataset'), 'active'), job)
  call('ZADD', key('ended'), now, job)
  redis.pcall('PUBLISH', key('endings'), job) -- A Redis user may have no right to channels.
  call('HINCRBY', key('stats'), status, 1)
  call('HINCRBYFLOAT', key('stats'), 'seconds', seconds)
  for _, bound in ipairs(BUCKETS) do
    call('HINCRBY', key('stats'), 'le:' .. bound, seconds <= bound and 1 or 0)
  end
end

-- The cache of fits. An entry weighs at least 16 KiB, which bounds their number.

local function weight(entry) return math.max(call('STRLEN', entry), 16384) end

local function evict(entry)
  call('DECRBY', key('cached_bytes'), weight(entry))
  call('ZREM', key('cached'), entry)
  call('UNLINK', entry)
end

-- Inline data make a new data set each time, so those with the same content share a scope.
local function scope(dataset) return call('HGET', key('dataset', dataset), 'scope') or dataset end

local function cache_key(job, name)
  return key('cache', scope(field(job, 'dataset')), field(job, 'owner'), name)
end

local operations = {}

function operations.ping() return 1 end

-- Data sets. Their keys expire until `keep_dataset`, so a broken upload leaves nothing.

local function keep_dataset(id)
  call('PERSIST', key('dataset', id))
  call('PERSIST', key('dataset', id, 'file'))
end

function operations.list_dataset(id, owner)
  keep_dataset(id)
  call('ZADD', key('owner', owner, 'datasets'), 0, id)
  call('ZADD', key('uploaded'), now, id)
end

function operations.delete_dataset(id)
  local user = call('SRANDMEMBER', key('dataset', id, 'active'))
  local owner = call('HGET', key('dataset', id), 'owner')
  if user or not owner then return user end
  local cached = key('cache', scope(id), owner, '')
  call('UNLINK', key('dataset', id), key('dataset', id, 'file'))
  call('ZREM', key('owner', owner, 'datasets'), id)
  call('ZREM', key('uploaded'), id)
  for _, entry in ipairs(call('ZRANGE', key('cached'), 0, -1)) do
    if entry:find(cached, 1, true) then evict(entry) end
  end
  return false
end

-- Jobs.

function operations.submit(job, owner, dataset, source, spec, idempotency, digest, most)
  local retries = key('owner', owner, 'idempotency')
  local refusal = call('HEXISTS', retries, idempotency) == 1 and 'repeat'
    or source ~= 'bundled' and call('EXISTS', key('dataset', dataset)) == 0 and 'gone'
    or call('SCARD', key('owner', owner, 'active')) >= tonumber(most) and 'full'
  if source == 'inline' then (refusal and operations.delete_dataset or keep_dataset)(dataset) end
  if refusal then return refusal end
  if idempotency ~= '' then call('HSET', retries, idempotency, job) end
  call('HSET', key('job', job), 'id', job, 'owner', owner, 'dataset', dataset, 'source', source,
    'spec', spec, 'idempotency', idempotency, 'digest', digest, 'status', 'queued',
    'created_at', now, 'done', 0, 'total', 2, 'fits_run', 0, 'fits_reused', 0,
    'spent', call('GET', key('clock')) or 0)
  call('ZADD', key('owner', owner, 'jobs'), 0, job)
  call('SADD', key('active'), job)
  call('SADD', key('owner', owner, 'active'), job)
  call('SADD', key('dataset', dataset, 'active'), job)
  offer(job, 'plan')
  return 'accepted'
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
  call('UNLINK', key('job', job), key('job', job, 'residuals'))
  return false
end

-- Steps. A lease reads "job step token".

function operations.claim(token, seconds)
  local job, spent = unpack(call('ZRANGE', key('turns'), 0, 0, 'WITHSCORES'))
  if not job then return false end
  local step = call('LPOP', key('job', job, 'ready'))
  if call('LLEN', key('job', job, 'ready')) == 0 then call('ZREM', key('turns'), job) end
  call('SET', key('clock'), math.max(spent, call('GET', key('clock')) or 0))
  charge(job, 0.001)
  call('HINCRBY', key('job', job, 'attempts'), step, 1)
  call('HSET', key('job', job), 'status', 'running')
  call('HSETNX', key('job', job), 'started_at', now)
  local lease = job .. ' ' .. step .. ' ' .. token
  call('ZADD', key('leases'), now + seconds, lease)
  return lease
end

function operations.expire_leases(problem)
  local expired = call('ZRANGEBYSCORE', key('leases'), '-inf', now)
  for _, lease in ipairs(expired) do
    local job, step = lease:match('^(%S+) (%S+)')
    if call('ZREM', key('leases'), lease) == 1 then
      if tonumber(call('HGET', key('job', job, 'attempts'), step)) < ATTEMPTS then
        offer(job, step)
      else
        end_job(job, 'failed', 'error', problem)
      end
    end
  end
  return expired
end

function operations.heartbeat(worker, seconds)
  call('ZREMRANGEBYSCORE', key('workers'), '-inf', now)
  call('ZADD', key('workers'), now + seconds, worker)
end

function operations.workers() return call('ZRANGEBYSCORE', key('workers'), now, '+inf') end

function operations.ready_steps(jobs)
  local ready = 0
  for _, job in ipairs(call('ZRANGE', key('turns'), 0, jobs - 1)) do
    ready = ready + call('LLEN', key('job', job, 'ready'))
  end
  return ready
end

function operations.messages_wanted(queue)
  local workers = math.max(#operations.workers(), 1)
  return math.min(operations.ready_steps(workers), workers) - call('LLEN', queue)
end

-- What only the holder of a lease may do. Each is called with the lease, its job and its step.

local holder = {}

function holder.renew(lease, job, step, seconds)
  if call('ZSCORE', key('leases'), lease) - now < 0.75 * seconds then
    call('ZADD', key('leases'), now + seconds, lease)
  end
end

function holder.release(lease, job, step)
  call('ZREM', key('leases'), lease)
  call('HINCRBY', key('job', job, 'attempts'), step, -1)
  offer(job, step)
end

function holder.write(lease, job, step, hash, name, chunk)
  call('HSET', key('job', job, hash), name, chunk)
end

function holder.recall(lease, job, step, name)
  call('ZADD', key('cached'), 'XX', now, cache_key(job, name))
  return call('GET', cache_key(job, name)) or ''
end

function holder.remember(lease, job, step, name, value, most)
  local entry = cache_key(job, name)
  if call('SETNX', entry, value) == 0 then return end
  call('ZADD', key('cached'), now, entry)
  call('INCRBY', key('cached_bytes'), weight(entry))
  while tonumber(call('GET', key('cached_bytes'))) > tonumber(most) do
    evict(call('ZRANGE', key('cached'), 0, 0)[1])
  end
end

local function finish(lease, job, seconds)
  call('ZREM', key('leases'), lease)
  charge(job, seconds)
  return call('HINCRBY', key('job', job), 'done', 1)
end

function holder.planned(lease, job, step, seconds, steps)
  finish(lease, job, seconds)
  call('HSET', key('job', job), 'total', steps + 2)
  for number = steps - 1, 0, -1 do offer(job, number) end
end

function holder.fitted(lease, job, step, seconds, run, reused)
  call('HINCRBY', key('job', job), 'fits_run', run)
  call('HINCRBY', key('job', job), 'fits_reused', reused)
  if finish(lease, job, seconds) == field(job, 'total') - 1 then offer(job, 'combine') end
end

function holder.combined(lease, job, step, seconds, verdict, result)
  finish(lease, job, seconds)
  end_job(job, 'succeeded', 'verdict', verdict, 'result', result)
end

function holder.failed(lease, job, step, problem) end_job(job, 'failed', 'error', problem) end

function operations.as_holder(action, lease, ...)
  if not call('ZSCORE', key('leases'), lease) then return false end
  local job, step = lease:match('^(%S+) (%S+)')
  return holder[action](lease, job, step, ...) or 1
end

return operations[ARGV[1]](unpack(ARGV, 2))
