-- This moves the tasks of the three earlier schemas into the tables of schema.sql. It drops
-- every routine by which their programs write, so one that is still running can only fail.

LOCK TABLE mcptasks.tasks, mcptasks.leases, mcptasks.journal, mcptasks.usage, mcptasks.vacancies, mcptasks.river_job;
SET LOCAL work_mem = '64MB';

-- The triggers and some indexes go with these.
DROP ROUTINE IF EXISTS
    mcptasks.add_usage, mcptasks.advance_tasks, mcptasks.begin_offers, mcptasks.begin_write, mcptasks.cascade,
    mcptasks.change_phase, mcptasks.count_stages, mcptasks.create_task, mcptasks.create_tasks, mcptasks.decline_task,
    mcptasks.ending, mcptasks.erase_tasks, mcptasks.find_journals, mcptasks.find_task, mcptasks.find_tasks,
    mcptasks.find_whole_task, mcptasks.holders, mcptasks.is_tool_error, mcptasks.journal_page, mcptasks.lease_end,
    mcptasks.limit_stall, mcptasks.may_commit, mcptasks.measure_journal, mcptasks.next_in_line, mcptasks.offer_tasks,
    mcptasks.purge_tasks, mcptasks.put_back, mcptasks.renew_leases, mcptasks.settle_usage, mcptasks.size, mcptasks.stage,
    mcptasks.sum_changes, mcptasks.tally, mcptasks.unmark, mcptasks.update_task, mcptasks.update_tasks,
    mcptasks.withdraw_offers CASCADE;
DROP TYPE IF EXISTS mcptasks.found_task;

-- Those schemas wrote River's rows themselves. Each queued task gets a new job when this has run.
TRUNCATE mcptasks.river_job, mcptasks.river_queue;

-- The first two schemas lack these.
ALTER TABLE mcptasks.tasks
    ADD IF NOT EXISTS wake_at    timestamptz,
    ADD IF NOT EXISTS owed       boolean NOT NULL DEFAULT false,
    ADD IF NOT EXISTS stage_mark text NOT NULL DEFAULT '',
    ADD IF NOT EXISTS join_key   text NOT NULL DEFAULT '',
    ADD IF NOT EXISTS join_call  text NOT NULL DEFAULT '';
CREATE TABLE IF NOT EXISTS mcptasks.ending_sums (namespace_key uuid, tool text, stage text, minute timestamptz, tasks bigint);
CREATE TABLE IF NOT EXISTS mcptasks.changes (LIKE mcptasks.ending_sums);

-- Make way for the new tables and indexes.
CREATE TABLE mcptasks.old_endings AS
SELECT namespace_key, tool, stage, minute, tasks FROM mcptasks.ending_sums
UNION ALL
SELECT namespace_key, tool, stage, minute, tasks FROM mcptasks.changes WHERE minute IS NOT NULL;
DROP TABLE IF EXISTS mcptasks.usage, mcptasks.vacancies, mcptasks.line, mcptasks.turns, mcptasks.changes,
    mcptasks.stage_sums, mcptasks.ending_sums, mcptasks.byte_sums;
ALTER TABLE mcptasks.tasks RENAME TO old_tasks;
ALTER TABLE mcptasks.leases RENAME TO old_leases;
ALTER TABLE mcptasks.journal RENAME TO old_journal;

-- The tables of schema.sql are made here.

-- This is the function key in Go.
CREATE FUNCTION mcptasks.old_key(names bytea) RETURNS uuid LANGUAGE sql IMMUTABLE
RETURN encode(substr(sha256(names), 1, 16), 'hex')::uuid;

INSERT INTO mcptasks.journal (id, namespace, position, entry)
SELECT id, namespace, position, coalesce(entry, '') FROM mcptasks.old_journal;

INSERT INTO mcptasks.tasks (
    id, namespace, owner, tool, namespace_key, owner_key, tool_key, owner_tool_key, phase, stage, place, due_at, expires_at,
    created_at, updated_at, epoch, version, retention_ns, progress, total, status, message, owed, join_key, join_call, state, outcome,
    journal_cleared, journal_length, journal_bytes)
SELECT id, namespace, owner, tool, namespace_key,
    mcptasks.old_key(of_namespace || of_owner), mcptasks.old_key(of_namespace || of_tool), mcptasks.old_key(of_namespace || of_owner || of_tool),
    CASE WHEN parked THEN 'parked' ELSE phase END,
    CASE
        WHEN phase = 'queued' AND NOT parked THEN 'queued'
        WHEN parked AND stage_mark = 'stranded' THEN 'asleep' -- it has yet to wake, which only a task in a wait can
        WHEN phase <> 'ended' AND stage_mark <> '' THEN stage_mark
        WHEN phase <> 'ended' AND status = 'input_required' THEN 'waiting'
        WHEN phase = 'held' THEN 'running'
        WHEN phase <> 'ended' THEN phase
        WHEN status = 'cancelled' THEN 'cancelled'
        WHEN status <> 'completed' THEN 'failed'
        WHEN substr(state, 1, 17) = '{"toolError":true' THEN 'tool_error'
        ELSE 'succeeded' END,
    -- A task that has begun keeps a place until it ends or parks.
    CASE WHEN phase = 'held' OR phase = 'queued' AND NOT parked AND epoch > 1 AND position('"left":"parked"' IN coalesce(state, '')) = 0
        THEN 'taken' ELSE '' END,
    CASE
        WHEN parked THEN least(wake_at, due_at)
        WHEN phase IN ('queued', 'open') THEN due_at
        WHEN phase = 'ended' AND owed THEN coalesce(wake_at, updated_at) END,
    CASE WHEN phase = 'ended' THEN due_at END,
    created_at, updated_at, epoch, version, retention_ns, progress, total, status, message, owed, nullif(join_key, ''), join_call,
    coalesce(state, ''), nullif(outcome, ''), 0, journal_length, coalesce(entries.bytes, 0)
FROM mcptasks.old_tasks
LEFT JOIN (SELECT id, namespace, sum(octet_length(entry)) AS bytes FROM mcptasks.old_journal GROUP BY 1, 2) entries USING (id, namespace),
LATERAL (SELECT phase = 'queued' AND wake_at IS NOT NULL AS parked,
    textsend(namespace) AS of_namespace, '\000owner\000'::bytea || textsend(owner) AS of_owner, '\000tool\000'::bytea || textsend(tool) AS of_tool) derived;

INSERT INTO mcptasks.leases (id, namespace, owner_key, epoch, due_at, journal_length, appended_bytes)
SELECT id, namespace, owner_key, t.epoch, l.due_at, journal_length, 0
FROM mcptasks.tasks t LEFT JOIN mcptasks.old_leases l USING (id, namespace) WHERE phase = 'held';

INSERT INTO mcptasks.queue (id, namespace, namespace_key, owner_key, tool_key, owner_tool_key, turn, job_id)
SELECT id, namespace, namespace_key, owner_key, tool_key, owner_tool_key, row_number() OVER (PARTITION BY owner_tool_key ORDER BY created_at, id), 0
FROM mcptasks.tasks WHERE phase = 'queued';

INSERT INTO mcptasks.quotas (key, used)
SELECT key, count(*) FROM mcptasks.tasks, unnest(ARRAY[namespace_key, owner_key]) key WHERE phase <> 'ended' GROUP BY 1;

INSERT INTO mcptasks.places (key, tool_key, changed_at, taken)
SELECT key, tool_key, now(), count(*) FROM mcptasks.tasks, unnest(ARRAY[tool_key, owner_tool_key]) key WHERE place = 'taken' GROUP BY 1, 2;

INSERT INTO mcptasks.stage_sums (namespace_key, tool, stage, tasks)
SELECT namespace_key, tool, stage, count(*) FROM mcptasks.tasks GROUP BY 1, 2, 3;

INSERT INTO mcptasks.byte_sums (owner_key, bytes)
SELECT owner_key, sum(500 + journal_bytes + octet_length(message) + octet_length(state) + coalesce(octet_length(outcome), 0))
FROM mcptasks.tasks GROUP BY 1;

-- The third schema counted endings, also of tasks that have since been deleted. The others have only their tasks.
INSERT INTO mcptasks.old_endings
SELECT namespace_key, tool, stage, date_bin('1 minute', updated_at, 'epoch'), count(*) FROM mcptasks.tasks
WHERE phase = 'ended' AND NOT EXISTS (SELECT FROM mcptasks.old_endings) GROUP BY 1, 2, 3, 4;

INSERT INTO mcptasks.ending_sums (namespace_key, tool, stage, minute, tasks)
SELECT namespace_key, tool, stage, minute, sum(tasks) FROM mcptasks.old_endings
WHERE minute >= now() - interval '24 hours' GROUP BY 1, 2, 3, 4 HAVING sum(tasks) > 0;

DROP FUNCTION mcptasks.old_key;
DROP TABLE mcptasks.old_tasks, mcptasks.old_leases, mcptasks.old_journal, mcptasks.old_endings;
DROP TABLE IF EXISTS mcptasks.mcptasks_additions;
