-- The whole schema of a new database, beside River's tables and mcptasks_migrations.
--
-- A column whose name ends in _key is a digest of a namespace and some names, which the
-- function key in database.go makes. It is short whatever the names are, and it leaves each
-- query only one index that fits, so that no statistics can lead the planner to another.
--
-- While a snapshot stays open, as pg_dump's does, an index keeps an entry for every row that has
-- gone since. So a busy index is read from its newest end, or from a point that is stored.

CREATE TABLE mcptasks.tasks (
    created_at      timestamptz NOT NULL,
    updated_at      timestamptz NOT NULL,
    due_at          timestamptz,      -- null if never, or if the task is held; see leases
    expires_at      timestamptz,
    epoch           bigint NOT NULL,
    version         bigint NOT NULL,
    retention_ns    bigint NOT NULL,
    progress        double precision NOT NULL,
    total           double precision NOT NULL,
    journal_bytes   bigint NOT NULL,
    journal_length  integer NOT NULL, -- the last position used; while the task is held, its lease has that
    journal_cleared integer NOT NULL, -- the journal begins after this position
    namespace_key   uuid NOT NULL,
    owner_key       uuid NOT NULL,
    tool_key        uuid NOT NULL,
    owner_tool_key  uuid NOT NULL,
    owed            boolean NOT NULL,
    id              text COLLATE "C" NOT NULL,
    namespace       text COLLATE "C" NOT NULL,
    phase           text COLLATE "C" NOT NULL,
    stage           text COLLATE "C" NOT NULL,
    place           text COLLATE "C" NOT NULL,
    join_key        text COLLATE "C",
    join_call       text NOT NULL,
    owner           text NOT NULL,
    tool            text NOT NULL,
    status          text NOT NULL,
    message         text NOT NULL,
    state           bytea NOT NULL,
    outcome         bytea
) WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.05);

-- Each held task has a lease, which is rewritten at each renewal and each step. The row is
-- narrow, its page half empty and due_at not indexed, so those writes touch no index.
CREATE TABLE mcptasks.leases (
    due_at         timestamptz,
    epoch          bigint NOT NULL,
    appended_bytes bigint NOT NULL,   -- of the entries that the task's journal_bytes does not have yet
    journal_length integer NOT NULL,
    owner_key      uuid NOT NULL,
    id             text COLLATE "C" NOT NULL,
    namespace      text COLLATE "C" NOT NULL
) WITH (fillfactor = 45);

CREATE TABLE mcptasks.journal (
    position  integer NOT NULL,       -- from 1, without gaps
    id        text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    entry     bytea NOT NULL
);

CREATE TABLE mcptasks.output (
    start     bigint NOT NULL,
    size      bigint NOT NULL,
    id        text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    data      bytea NOT NULL
);

-- Each queued task has a row here, which names its River job. River hands out the lowest turn first.
CREATE TABLE mcptasks.queue (
    turn           bigint NOT NULL,
    job_id         bigint NOT NULL,
    offered_at     timestamptz NOT NULL DEFAULT now(),
    offers         integer NOT NULL DEFAULT 1,
    namespace_key  uuid NOT NULL,
    owner_key      uuid NOT NULL,
    tool_key       uuid NOT NULL,
    owner_tool_key uuid NOT NULL,
    id             text COLLATE "C" NOT NULL,
    namespace      text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.01);

-- The highest turn of a namespace here is one that its queue has reached.
CREATE TABLE mcptasks.turns_reached (
    namespace_key uuid NOT NULL,
    turn          bigint NOT NULL,
    serial        uuid NOT NULL DEFAULT gen_random_uuid(), -- so that no writer waits for another
    PRIMARY KEY (namespace_key, turn, serial)
) WITH (autovacuum_vacuum_scale_factor = 0.01);

-- The processes that fetch from River, each with about the turn that it has reached.
CREATE TABLE mcptasks.workers (
    name          text PRIMARY KEY,
    namespace_key uuid NOT NULL,
    tool_keys     uuid[] NOT NULL,
    turn          bigint NOT NULL,
    expires_at    timestamptz NOT NULL
);

-- The notes of Announce.
CREATE TABLE mcptasks.processes (
    namespace_key uuid NOT NULL,
    name          text NOT NULL,
    tools         text[] NOT NULL,
    expires_at    timestamptz NOT NULL,
    PRIMARY KEY (namespace_key, name)
);

-- The unfinished tasks of a namespace_key or an owner_key.
-- A write that adds to a count also sets its limit, so of two that race for the last room, one fails.
CREATE TABLE mcptasks.quotas (
    key  uuid PRIMARY KEY,
    used bigint NOT NULL,
    most bigint,
    CONSTRAINT room CHECK (used <= most)
) WITH (fillfactor = 50);

-- The places that are taken and wanted under an owner_tool_key, and taken under a tool_key. A key
-- has one row, which each change replaces. A tool's changes commit in the order of changed_at.
CREATE TABLE mcptasks.places (
    key        uuid NOT NULL,
    tool_key   uuid NOT NULL,
    changed_at timestamptz NOT NULL,
    taken      bigint NOT NULL,
    most       bigint,
    wanted     bigint NOT NULL DEFAULT 0,
    turn       timestamptz,
    first_at   timestamptz,           -- these two are of the first task that wants a place
    first_id   text,
    PRIMARY KEY (key, changed_at),
    CONSTRAINT room CHECK (taken <= most)
) WITH (autovacuum_vacuum_scale_factor = 0.01);

-- This counts one task's change of place, once the task has been written. It is a function
-- because its statements must see what was committed while it waited for the lock.
CREATE FUNCTION mcptasks.count_place(
    _tool_key uuid, _owner_tool_key uuid, _created_at timestamptz, _wanted bigint, _taken bigint, _most bigint, _most_owned bigint
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _tool  mcptasks.places;
    _owner mcptasks.places;
BEGIN
    PERFORM pg_advisory_xact_lock(uuid_hash_extended(_tool_key, 0));
    DELETE FROM mcptasks.places WHERE ctid = (SELECT ctid FROM mcptasks.places WHERE key = _tool_key ORDER BY changed_at DESC LIMIT 1)
    RETURNING * INTO _tool;
    DELETE FROM mcptasks.places WHERE ctid = (SELECT ctid FROM mcptasks.places WHERE key = _owner_tool_key ORDER BY changed_at DESC LIMIT 1)
    RETURNING * INTO _owner;

    _tool.changed_at := greatest(clock_timestamp(), _tool.changed_at + '1 microsecond');
    IF _taken > 0 OR coalesce(_owner.wanted, 0) = 0 THEN
        _owner.turn := _tool.changed_at;
    END IF;
    _owner.wanted := coalesce(_owner.wanted, 0) + _wanted;
    IF _owner.wanted = 0 THEN
        _owner.first_at := NULL;
    ELSIF _wanted <> 0 THEN
        SELECT created_at, id INTO _owner.first_at, _owner.first_id FROM mcptasks.tasks
        WHERE place = 'wanted' AND owner_tool_key = _owner_tool_key AND created_at >= least(_owner.first_at, _created_at)
        ORDER BY created_at, id LIMIT 1;
    END IF;

    INSERT INTO mcptasks.places (key, tool_key, changed_at, taken, most, wanted, turn, first_at, first_id) VALUES
        (_tool_key, _tool_key, _tool.changed_at, coalesce(_tool.taken, 0) + _taken, _most, 0, NULL, NULL, NULL),
        (_owner_tool_key, _tool_key, _tool.changed_at, coalesce(_owner.taken, 0) + _taken, _most_owned,
            _owner.wanted, _owner.turn, _owner.first_at, _owner.first_id);
END $$;

-- A write notes here what it does to the three sums below, which nothing needs at once, so that
-- writers share no row. Purge moves the notes into the sums, and a reader adds up both.
CREATE TABLE mcptasks.changes (
    bytes         bigint NOT NULL,
    ended_at      timestamptz,
    owner_key     uuid NOT NULL,
    namespace_key uuid,               -- this and the rest are null if only bytes have changed
    tool          text COLLATE "C",
    left_stage    text COLLATE "C",
    entered_stage text COLLATE "C"
);
ALTER TABLE mcptasks.changes REPLICA IDENTITY FULL; -- it has no key, and may be in a publication

CREATE TABLE mcptasks.stage_sums (
    tasks         bigint NOT NULL,
    namespace_key uuid NOT NULL,
    tool          text COLLATE "C" NOT NULL,
    stage         text COLLATE "C" NOT NULL,
    PRIMARY KEY (namespace_key, tool, stage)
) WITH (fillfactor = 50);

CREATE TABLE mcptasks.ending_sums (
    tasks         bigint NOT NULL,
    minute        timestamptz NOT NULL,
    namespace_key uuid NOT NULL,
    tool          text COLLATE "C" NOT NULL,
    stage         text COLLATE "C" NOT NULL,
    PRIMARY KEY (minute, namespace_key, tool, stage)
);

CREATE TABLE mcptasks.byte_sums (
    owner_key uuid PRIMARY KEY,
    bytes     bigint NOT NULL
) WITH (fillfactor = 70);

-- Deleting a task deletes all that is its, and takes it out of the counts. This is a trigger so
-- that an operator's DELETE does the same, and it runs at the commit so that such a DELETE
-- holds no count locked meanwhile. The sizes are those of recordBytes and countedBytes in Go.
CREATE FUNCTION mcptasks.forget_task() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    appended bigint := 0;
BEGIN
    IF OLD.phase = 'held' THEN
        DELETE FROM mcptasks.leases WHERE id = OLD.id AND namespace = OLD.namespace
        RETURNING appended_bytes - appended_bytes % 32768 INTO appended;
    ELSIF OLD.phase = 'queued' THEN
        DELETE FROM mcptasks.queue WHERE id = OLD.id AND namespace = OLD.namespace;
    END IF;
    WITH entries AS (
        DELETE FROM mcptasks.journal WHERE id = OLD.id AND namespace = OLD.namespace
    ), chunks AS (
        DELETE FROM mcptasks.output WHERE id = OLD.id AND namespace = OLD.namespace RETURNING octet_length(data) AS bytes
    )
    INSERT INTO mcptasks.changes (namespace_key, owner_key, tool, left_stage, bytes)
    SELECT OLD.namespace_key, OLD.owner_key, OLD.tool, OLD.stage, -(500 + OLD.journal_bytes + coalesce(appended, 0) + coalesce(sum(bytes), 0)
        + octet_length(OLD.message) + octet_length(OLD.state) + coalesce(octet_length(OLD.outcome), 0))
    FROM chunks;

    IF OLD.place <> '' THEN
        PERFORM mcptasks.count_place(OLD.tool_key, OLD.owner_tool_key, OLD.created_at,
            -(OLD.place = 'wanted')::integer, -(OLD.place = 'taken')::integer, NULL, NULL);
    END IF;
    IF OLD.phase <> 'ended' THEN
        UPDATE mcptasks.quotas SET used = used - 1 WHERE key IN (OLD.namespace_key, OLD.owner_key);
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER forget AFTER DELETE ON mcptasks.tasks INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION mcptasks.forget_task();

-- An upgrade copies its rows here, since indexes are quicker to build afterwards.

ALTER TABLE mcptasks.tasks ADD PRIMARY KEY (id, namespace);
ALTER TABLE mcptasks.leases ADD PRIMARY KEY (id, namespace);
ALTER TABLE mcptasks.journal ADD PRIMARY KEY (id, namespace, position);
ALTER TABLE mcptasks.output ADD PRIMARY KEY (id, namespace, start);
ALTER TABLE mcptasks.queue ADD PRIMARY KEY (id, namespace);

CREATE INDEX tasks_by_namespace ON mcptasks.tasks (namespace_key, stage, created_at, id);
CREATE INDEX tasks_by_owner ON mcptasks.tasks (owner_key, stage, created_at, id);
CREATE INDEX tasks_by_tool ON mcptasks.tasks (tool_key, stage, created_at, id);
CREATE INDEX tasks_by_owner_and_tool ON mcptasks.tasks (owner_tool_key, stage, created_at, id);
CREATE INDEX tasks_due ON mcptasks.tasks (namespace, phase, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tasks_expiring ON mcptasks.tasks (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX tasks_wanting ON mcptasks.tasks (owner_tool_key, created_at, id) WHERE place = 'wanted';
CREATE UNIQUE INDEX tasks_by_join_key ON mcptasks.tasks (join_key, namespace) WHERE join_key IS NOT NULL;

CREATE INDEX queue_by_namespace ON mcptasks.queue (namespace_key, turn);
CREATE INDEX queue_by_tool ON mcptasks.queue (tool_key, turn);
CREATE INDEX queue_by_owner ON mcptasks.queue (owner_key, turn);
CREATE INDEX queue_by_owner_and_tool ON mcptasks.queue (owner_tool_key, turn);

CREATE INDEX places_by_tool ON mcptasks.places (tool_key, changed_at);
CREATE INDEX places_unused ON mcptasks.places (changed_at) WHERE wanted = 0 AND taken = 0 AND turn IS NOT NULL;

CREATE INDEX changes_by_owner ON mcptasks.changes (owner_key);
