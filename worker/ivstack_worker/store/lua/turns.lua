-- Whose step runs next: of the owner that has had the least worker time, the job that has had the
-- least. A newcomer starts level with the others, so neither small nor large ones wait for long.

local SMALL = 0.01 -- Of the limit on Redis.

local function join(owner)
  local least = call('ZRANGE', key('shares'), 0, 0, 'WITHSCORES')[2] or 0
  call('ZADD', key('shares'), 'NX', least - 0.001, owner)
end

local function offer(job, step)
  call('LPUSH', key('job', job, 'ready'), step)
  call('ZADD', key('turns'), field(job, 'spent'), job)
  join(field(job, 'owner'))
end

local function charge(job, seconds)
  call('ZADD', key('turns'), 'XX', call('HINCRBYFLOAT', key('job', job), 'spent', seconds), job)
  call('ZADD', key('shares'), 'XX', 'INCR', seconds, field(job, 'owner'))
end

-- Gives a function that reserves a job's room if it may start. Running jobs take at most half of the
-- limit, unless one needs more alone. Once a job has to wait, only each owner's first small job
-- starts before it.
local function doorkeeper(limit)
  local total, has_small, waiting, _, most = 0, {}, false, memory(limit)
  for _, job in ipairs(call('HKEYS', key('reserved'))) do
    total = total + amount(job, 'needs')
    if amount(job, 'needs') <= SMALL * most then has_small[field(job, 'owner')] = true end
  end
  return function(job, owner)
    local needs = amount(job, 'needs')
    local first_small = needs <= SMALL * most and not has_small[owner]
    if waiting and not first_small then return false end
    local alone = total <= 5 * SMALL * most
    local fits = (alone or total + needs <= most / 2)
      and make_room(reserved() + needs + amount(job, 'keeps'), limit)
    waiting = not (fits or alone or first_small)
    return not waiting and call('HSET', key('reserved'), job, needs)
  end
end

local function next_job()
  local first, admit = call('ZRANGE', key('turns'), 0, 0)[1], nil
  if not first or call('EXISTS', key('disk_full')) == 1 then return end
  join(field(first, 'owner'))
  for _, owner in ipairs(call('ZRANGE', key('shares'), 0, -1)) do
    local own = key('owner', owner, 'active')
    for _, job in ipairs(call('ZINTER', 2, key('turns'), own, 'WEIGHTS', 1, 0)) do
      if call('HEXISTS', key('reserved'), job) == 1 then return job end
      admit = admit or doorkeeper(field(job, 'limit'))
      if admit(job, owner) then return job end
    end
  end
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
