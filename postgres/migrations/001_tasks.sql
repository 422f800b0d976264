-- Every write is one CALL that commits on the server, so a client that stalls
-- holds no lock. Each procedure notifies after its durable commit, not in it:
-- PostgreSQL lets only one notifying transaction commit at a time.
--
-- Tables here swing between empty and large faster than statistics follow, so
-- routines turn enable_seqscan off lest they cache a plan for an empty table.

CREATE TABLE mcptasks.tasks (
    created_at     timestamptz NOT NULL,
    updated_at     timestamptz NOT NULL,
    due_at         timestamptz,          -- null: never, or held (see leases)
    epoch          bigint NOT NULL,
    version        bigint NOT NULL,
    retention_ns   bigint NOT NULL,
    progress       double precision NOT NULL,
    total          double precision NOT NULL,
    job_id         bigint,               -- the River job, while queued
    journal_length integer NOT NULL,
    namespace_key  uuid NOT NULL,        -- digests, so that names of any length can be indexed
    owner_key      uuid,                 -- of the namespace and the owner; null without an owner
    id             text COLLATE "C" NOT NULL,
    namespace      text COLLATE "C" NOT NULL,
    owner          text NOT NULL,
    tool           text NOT NULL,
    phase          text NOT NULL CHECK (phase IN ('queued', 'held', 'open', 'ended')),
    status         text NOT NULL,
    message        text NOT NULL,
    state          bytea,
    outcome        bytea,
    PRIMARY KEY (id, namespace)
) WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX tasks_by_namespace ON mcptasks.tasks (namespace_key, created_at, id);
CREATE INDEX tasks_by_owner ON mcptasks.tasks (owner_key, created_at, id) WHERE owner_key IS NOT NULL;
CREATE INDEX tasks_unfinished ON mcptasks.tasks (namespace_key, created_at, id) WHERE phase <> 'ended';
CREATE INDEX tasks_by_deadline ON mcptasks.tasks (namespace_key, due_at) WHERE phase <> 'ended' AND due_at IS NOT NULL;
CREATE INDEX tasks_by_expiry ON mcptasks.tasks (due_at) WHERE phase = 'ended' AND due_at IS NOT NULL;

CREATE TABLE mcptasks.journal (
    position  integer NOT NULL,          -- from 1
    id        text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    entry     bytea,
    PRIMARY KEY (id, namespace, position),
    FOREIGN KEY (id, namespace) REFERENCES mcptasks.tasks ON DELETE CASCADE
);

-- One row for each held task, rewritten every few seconds. The row is narrow,
-- its page half empty and due_at not indexed, so a renewal touches no index
-- and needs no vacuum.
CREATE TABLE mcptasks.leases (
    due_at    timestamptz,
    epoch     bigint NOT NULL,
    version   bigint NOT NULL,
    id        text COLLATE "C" NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    PRIMARY KEY (id, namespace),
    FOREIGN KEY (id, namespace) REFERENCES mcptasks.tasks ON DELETE CASCADE
) WITH (fillfactor = 45);

-- The unfinished tasks of a namespace_key or an owner_key are its usage less
-- its vacancies. A task that ends adds a vacancy instead of lowering the usage,
-- which would keep every creator waiting until that commit reached the disk.
CREATE TABLE mcptasks.usage (
    key   uuid PRIMARY KEY,
    tasks bigint NOT NULL
) WITH (fillfactor = 20);

CREATE TABLE mcptasks.vacancies (
    namespace_key uuid NOT NULL,
    serial        bigint GENERATED ALWAYS AS IDENTITY,
    owner_key     uuid,
    PRIMARY KEY (namespace_key, serial)
);

CREATE FUNCTION mcptasks.find_task(_id text, _namespace text) RETURNS SETOF mcptasks.tasks
LANGUAGE plpgsql STABLE ROWS 1 SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM mcptasks.tasks WHERE id = _id AND namespace = _namespace;
END $$;

CREATE FUNCTION mcptasks.lease_end(_id text, _namespace text) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT due_at FROM mcptasks.leases WHERE id = _id AND namespace = _namespace);
END $$;

-- A task has a River job exactly while it is queued, and a vacancy once it has
-- ended. As a trigger this also holds when an operator deletes tasks.
CREATE FUNCTION mcptasks.change_phase() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.phase = 'queued' THEN
        DELETE FROM mcptasks.river_job WHERE id = OLD.job_id;
    END IF;
    IF TG_OP = 'DELETE' THEN
        INSERT INTO mcptasks.vacancies (namespace_key, owner_key) VALUES (OLD.namespace_key, OLD.owner_key);
        RETURN OLD;
    END IF;

    NEW.job_id := NULL;
    IF NEW.phase = 'queued' THEN
        INSERT INTO mcptasks.river_job (kind, queue, args, max_attempts)
        VALUES ('mcptasks_run', NEW.namespace_key::text, jsonb_build_object('id', NEW.id), 25)
        RETURNING id INTO NEW.job_id;
    ELSIF NEW.phase = 'ended' THEN
        INSERT INTO mcptasks.vacancies (namespace_key, owner_key) VALUES (NEW.namespace_key, NEW.owner_key);
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER created BEFORE INSERT ON mcptasks.tasks
    FOR EACH ROW WHEN (NEW.phase IN ('queued', 'ended')) EXECUTE FUNCTION mcptasks.change_phase();
CREATE TRIGGER moved BEFORE UPDATE ON mcptasks.tasks
    FOR EACH ROW WHEN (OLD.phase <> NEW.phase) EXECUTE FUNCTION mcptasks.change_phase();
CREATE TRIGGER deleted BEFORE DELETE ON mcptasks.tasks
    FOR EACH ROW WHEN (OLD.phase <> 'ended') EXECUTE FUNCTION mcptasks.change_phase();

-- River's fetch keeps its jobs locked until the server has sent them all. This
-- drops a client that stops reading midway, instead of waiting for it to wake.
-- It fires by row so that an idle poll does not: a server that lacks the setting
-- logs each use.
CREATE FUNCTION mcptasks.limit_stall() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL tcp_user_timeout = '5s';
    RETURN NEW;
END $$;

CREATE TRIGGER limit_stall BEFORE UPDATE ON mcptasks.river_job FOR EACH ROW EXECUTE FUNCTION mcptasks.limit_stall();

-- Adds to a usage, locks it and returns it. A namespace is locked before its owners.
CREATE FUNCTION mcptasks.add_usage(_key uuid, _tasks bigint) RETURNS bigint LANGUAGE plpgsql STRICT AS $$
BEGIN
    INSERT INTO mcptasks.usage AS u VALUES (_key, _tasks)
    ON CONFLICT (key) DO UPDATE SET tasks = u.tasks + _tasks
    RETURNING tasks INTO _tasks;
    IF _tasks = 0 THEN
        DELETE FROM mcptasks.usage WHERE key = _key;
    END IF;
    RETURN _tasks;
END $$;

-- Moves a namespace's vacancies into its usage and its owners'.
CREATE FUNCTION mcptasks.settle_usage(_namespace_key uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    freed record;
BEGIN
    PERFORM FROM mcptasks.usage WHERE key = _namespace_key FOR UPDATE;
    IF NOT FOUND THEN -- just settled to nothing; to go on unlocked could deadlock with a creator
        RETURN;
    END IF;
    FOR freed IN
        WITH gone AS (DELETE FROM mcptasks.vacancies WHERE namespace_key = _namespace_key RETURNING owner_key)
        SELECT owner_key AS key, count(*) AS tasks FROM gone WHERE owner_key IS NOT NULL GROUP BY owner_key
        UNION ALL
        SELECT _namespace_key, count(*) FROM gone HAVING count(*) > 0
    LOOP
        PERFORM mcptasks.add_usage(freed.key, -freed.tasks);
    END LOOP;
END $$;

-- Adds a task, with its times moved to the database's clock. If there is no
-- room, _now is null and the counts say why.
CREATE PROCEDURE mcptasks.create_task(
    _id text, _namespace text, _namespace_key uuid, _owner text, _owner_key uuid, _tool text,
    _phase text, _epoch bigint, _status text, _message text, _progress double precision, _total double precision,
    _updated_after interval, _due_after interval, _retention_ns bigint, _state bytea, _outcome bytea,
    _journal bytea[], _max_unfinished bigint, _max_owned bigint, _channel text,
    OUT _now timestamptz, OUT _unfinished bigint, OUT _owned bigint
) LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL enable_seqscan = off;
    -- Creators queue for the usage row, so this commit must not wait for the disk.
    SET LOCAL synchronous_commit = off;
    _unfinished := mcptasks.add_usage(_namespace_key, 1) - 1;
    _owned := mcptasks.add_usage(_owner_key, 1) - 1;
    IF _unfinished >= _max_unfinished OR _owned >= _max_owned THEN
        PERFORM mcptasks.settle_usage(_namespace_key);
        _unfinished := (SELECT tasks - 1 FROM mcptasks.usage WHERE key = _namespace_key);
        _owned := (SELECT tasks - 1 FROM mcptasks.usage WHERE key = _owner_key);
        IF _unfinished >= _max_unfinished OR _owned >= _max_owned THEN
            PERFORM mcptasks.add_usage(_namespace_key, -1), mcptasks.add_usage(_owner_key, -1);
            COMMIT;
            RETURN;
        END IF;
    END IF;

    _now := clock_timestamp();
    INSERT INTO mcptasks.tasks (
        id, namespace, namespace_key, owner, owner_key, tool, phase, epoch, version, status, message, progress, total,
        created_at, updated_at, due_at, retention_ns, state, outcome, journal_length
    ) VALUES (
        _id, _namespace, _namespace_key, _owner, _owner_key, _tool, _phase, _epoch, 1, _status, _message, _progress, _total,
        _now, _now + _updated_after, CASE WHEN _phase <> 'held' THEN _now + _due_after END, _retention_ns, _state, _outcome,
        coalesce(cardinality(_journal), 0)
    );
    IF _phase = 'held' THEN
        INSERT INTO mcptasks.leases VALUES (_now + _due_after, _epoch, 1, _id, _namespace);
    END IF;
    IF cardinality(_journal) > 0 THEN
        INSERT INTO mcptasks.journal SELECT n, _id, _namespace, entry FROM unnest(_journal) WITH ORDINALITY j (entry, n);
    END IF;
    COMMIT;

    -- Wait for the disk now, together with other creators. A row lock is logged,
    -- so this commit flushes the log, and with it the commit above.
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL enable_seqscan = off;
    PERFORM FROM mcptasks.tasks WHERE id = _id AND namespace = _namespace FOR KEY SHARE;
    COMMIT;

    PERFORM pg_notify(_channel, concat_ws(' ', _phase, _epoch, 1, _id));
    COMMIT;
END $$;

-- Rewrites a task, unless its version or its lease has moved since it was read.
CREATE PROCEDURE mcptasks.update_task(
    _id text, _namespace text, _read_version bigint, _read_held boolean, _read_due_at timestamptz,
    _phase text, _epoch bigint, _status text, _message text, _progress double precision, _total double precision,
    _updated_at timestamptz, _due_at timestamptz, _retention_ns bigint, _keep_state boolean, _state bytea, _outcome bytea,
    _clear_journal boolean, _append bytea[], _channel text,
    OUT _written boolean
) LANGUAGE plpgsql AS $$
DECLARE
    _version        bigint := _read_version + 1;
    _appended       integer := coalesce(cardinality(_append), 0);
    _journal_length integer;
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL enable_seqscan = off;
    _written := false;
    UPDATE mcptasks.tasks SET
        version = _version, phase = _phase, epoch = _epoch, status = _status, message = _message,
        progress = _progress, total = _total, updated_at = _updated_at, retention_ns = _retention_ns,
        due_at = CASE WHEN _phase <> 'held' THEN _due_at END,
        state = CASE WHEN _keep_state THEN state ELSE _state END, outcome = _outcome,
        journal_length = CASE WHEN _clear_journal THEN 0 ELSE journal_length END + _appended
    WHERE id = _id AND namespace = _namespace AND version = _read_version
    RETURNING journal_length INTO _journal_length;

    IF FOUND AND _read_held AND _phase = 'held' THEN
        UPDATE mcptasks.leases SET due_at = _due_at, epoch = _epoch, version = _version
        WHERE id = _id AND namespace = _namespace AND due_at IS NOT DISTINCT FROM _read_due_at;
    ELSIF FOUND AND _read_held THEN
        DELETE FROM mcptasks.leases
        WHERE id = _id AND namespace = _namespace AND due_at IS NOT DISTINCT FROM _read_due_at;
    ELSIF FOUND AND _phase = 'held' THEN
        INSERT INTO mcptasks.leases VALUES (_due_at, _epoch, _version, _id, _namespace);
    END IF;
    IF NOT FOUND THEN
        ROLLBACK;
        RETURN;
    END IF;

    IF _clear_journal THEN
        DELETE FROM mcptasks.journal WHERE id = _id AND namespace = _namespace;
    END IF;
    IF _appended > 0 THEN
        INSERT INTO mcptasks.journal
        SELECT _journal_length - _appended + n, _id, _namespace, entry FROM unnest(_append) WITH ORDINALITY j (entry, n);
    END IF;
    COMMIT;

    _written := true;
    PERFORM pg_notify(_channel, concat_ws(' ', _phase, _epoch, _version, _id));
    COMMIT;
END $$;

-- Extends the leases that are held at the given epochs, and returns their places
-- in _ids, from 1, with their tasks' versions. It commits in slices so that no
-- writer waits for all of them.
CREATE PROCEDURE mcptasks.renew_leases(
    _namespace text, _ids text[], _epochs bigint[], _lease interval, OUT _places bigint[], OUT _versions bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    part record;
    done record;
BEGIN
    FOR part IN
        SELECT array_agg(id) AS ids, jsonb_object_agg(epoch || ' ' || id, place) AS places
        FROM unnest(_ids, _epochs) WITH ORDINALITY held (id, epoch, place) GROUP BY place / 500
    LOOP
        SET LOCAL synchronous_commit = off; -- the last commit flushes for all
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SET LOCAL enable_seqscan = off;
        -- Not a join, which stale statistics can make quadratic.
        WITH renewed AS (
            UPDATE mcptasks.leases SET due_at = now() + _lease
            WHERE id = ANY (part.ids) AND namespace = _namespace AND part.places ? (epoch || ' ' || id)
            RETURNING (part.places -> (epoch || ' ' || id))::bigint AS place, version
        )
        SELECT array_agg(place) AS places, array_agg(version) AS versions INTO done FROM renewed;
        _places := _places || done.places;
        _versions := _versions || done.versions;
    END LOOP;
    COMMIT;
END $$;

-- Deletes expired tasks, and settles usage so that vacancies stay few.
CREATE PROCEDURE mcptasks.purge_tasks(_limit bigint, OUT _purged bigint) LANGUAGE plpgsql AS $$
DECLARE
    _namespace_key uuid := '00000000-0000-0000-0000-000000000000';
BEGIN
    LOOP
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SET LOCAL enable_seqscan = off;
        SET LOCAL synchronous_commit = off; -- whatever a crash undoes is done again
        SELECT namespace_key INTO _namespace_key FROM mcptasks.vacancies
        WHERE namespace_key > _namespace_key ORDER BY namespace_key LIMIT 1;
        EXIT WHEN NOT FOUND;
        PERFORM mcptasks.settle_usage(_namespace_key);
    END LOOP;

    DELETE FROM mcptasks.tasks WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM mcptasks.tasks WHERE phase = 'ended' AND due_at <= now()
        ORDER BY due_at LIMIT _limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS _purged = ROW_COUNT;
    COMMIT;
END $$;
