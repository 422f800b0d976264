SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA mcptasks;
CREATE TYPE mcptasks.river_job_state AS ENUM (
    'available',
    'cancelled',
    'completed',
    'discarded',
    'pending',
    'retryable',
    'running',
    'scheduled'
);
CREATE FUNCTION mcptasks.add_usage(_key uuid, _tasks bigint) RETURNS bigint
    LANGUAGE plpgsql STRICT
    AS $$
BEGIN
    INSERT INTO mcptasks.usage AS u VALUES (_key, _tasks)
    ON CONFLICT (key) DO UPDATE SET tasks = u.tasks + _tasks
    RETURNING tasks INTO _tasks;
    IF _tasks = 0 THEN
        DELETE FROM mcptasks.usage WHERE key = _key;
    END IF;
    RETURN _tasks;
END $$;
CREATE FUNCTION mcptasks.change_phase() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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
CREATE PROCEDURE mcptasks.create_task(IN _id text, IN _namespace text, IN _namespace_key uuid, IN _owner text, IN _owner_key uuid, IN _tool text, IN _phase text, IN _epoch bigint, IN _status text, IN _message text, IN _progress double precision, IN _total double precision, IN _updated_after interval, IN _due_after interval, IN _retention_ns bigint, IN _state bytea, IN _outcome bytea, IN _journal bytea[], IN _max_unfinished bigint, IN _max_owned bigint, IN _channel text, OUT _now timestamp with time zone, OUT _unfinished bigint, OUT _owned bigint)
    LANGUAGE plpgsql
    AS $$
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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE mcptasks.tasks (
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone,
    epoch bigint NOT NULL,
    version bigint NOT NULL,
    retention_ns bigint NOT NULL,
    progress double precision NOT NULL,
    total double precision NOT NULL,
    job_id bigint,
    journal_length integer NOT NULL,
    namespace_key uuid NOT NULL,
    owner_key uuid,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL,
    tool text NOT NULL,
    phase text NOT NULL,
    status text NOT NULL,
    message text NOT NULL,
    state bytea,
    outcome bytea,
    CONSTRAINT tasks_phase_check CHECK ((phase = ANY (ARRAY['queued'::text, 'held'::text, 'open'::text, 'ended'::text])))
)
WITH (fillfactor='90', autovacuum_vacuum_scale_factor='0.05');
CREATE FUNCTION mcptasks.find_task(_id text, _namespace text) RETURNS SETOF mcptasks.tasks
    LANGUAGE plpgsql STABLE ROWS 1
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM mcptasks.tasks WHERE id = _id AND namespace = _namespace;
END $$;
CREATE FUNCTION mcptasks.lease_end(_id text, _namespace text) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    RETURN (SELECT due_at FROM mcptasks.leases WHERE id = _id AND namespace = _namespace);
END $$;
CREATE FUNCTION mcptasks.limit_stall() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    SET LOCAL tcp_user_timeout = '5s';
    RETURN NEW;
END $$;
CREATE PROCEDURE mcptasks.purge_tasks(IN _limit bigint, OUT _purged bigint)
    LANGUAGE plpgsql
    AS $$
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
CREATE PROCEDURE mcptasks.renew_leases(IN _namespace text, IN _ids text[], IN _epochs bigint[], IN _lease interval, OUT _places bigint[], OUT _versions bigint[])
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION mcptasks.river_job_state_in_bitmask(bitmask bit, state mcptasks.river_job_state) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE state
        WHEN 'available' THEN get_bit(bitmask, 7)
        WHEN 'cancelled' THEN get_bit(bitmask, 6)
        WHEN 'completed' THEN get_bit(bitmask, 5)
        WHEN 'discarded' THEN get_bit(bitmask, 4)
        WHEN 'pending'   THEN get_bit(bitmask, 3)
        WHEN 'retryable' THEN get_bit(bitmask, 2)
        WHEN 'running'   THEN get_bit(bitmask, 1)
        WHEN 'scheduled' THEN get_bit(bitmask, 0)
        ELSE 0
    END = 1;
$$;
CREATE FUNCTION mcptasks.settle_usage(_namespace_key uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE PROCEDURE mcptasks.update_task(IN _id text, IN _namespace text, IN _read_version bigint, IN _read_held boolean, IN _read_due_at timestamp with time zone, IN _phase text, IN _epoch bigint, IN _status text, IN _message text, IN _progress double precision, IN _total double precision, IN _updated_at timestamp with time zone, IN _due_at timestamp with time zone, IN _retention_ns bigint, IN _keep_state boolean, IN _state bytea, IN _outcome bytea, IN _clear_journal boolean, IN _append bytea[], IN _channel text, OUT _written boolean)
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE mcptasks.journal (
    "position" integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    entry bytea
);
CREATE TABLE mcptasks.leases (
    due_at timestamp with time zone,
    epoch bigint NOT NULL,
    version bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='45');
CREATE TABLE mcptasks.mcptasks_migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE mcptasks.river_job (
    id bigint NOT NULL,
    state mcptasks.river_job_state DEFAULT 'available'::mcptasks.river_job_state NOT NULL,
    attempt smallint DEFAULT 0 NOT NULL,
    max_attempts smallint DEFAULT 25 NOT NULL,
    attempted_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    finalized_at timestamp with time zone,
    scheduled_at timestamp with time zone DEFAULT now() NOT NULL,
    priority smallint DEFAULT 1 NOT NULL,
    args jsonb NOT NULL,
    attempted_by text[],
    errors jsonb[],
    kind text NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    queue text DEFAULT 'default'::text NOT NULL,
    tags character varying(255)[] DEFAULT '{}'::character varying[] NOT NULL,
    unique_key bytea,
    unique_states bit(8),
    CONSTRAINT finalized_or_finalized_at_null CHECK ((((finalized_at IS NULL) AND (state <> ALL (ARRAY['cancelled'::mcptasks.river_job_state, 'completed'::mcptasks.river_job_state, 'discarded'::mcptasks.river_job_state]))) OR ((finalized_at IS NOT NULL) AND (state = ANY (ARRAY['cancelled'::mcptasks.river_job_state, 'completed'::mcptasks.river_job_state, 'discarded'::mcptasks.river_job_state]))))),
    CONSTRAINT kind_length CHECK (((char_length(kind) > 0) AND (char_length(kind) < 128))),
    CONSTRAINT max_attempts_is_positive CHECK ((max_attempts > 0)),
    CONSTRAINT priority_in_range CHECK (((priority >= 1) AND (priority <= 4))),
    CONSTRAINT queue_length CHECK (((char_length(queue) > 0) AND (char_length(queue) < 128)))
);
CREATE SEQUENCE mcptasks.river_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE mcptasks.river_job_id_seq OWNED BY mcptasks.river_job.id;
CREATE UNLOGGED TABLE mcptasks.river_leader (
    elected_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leader_id text NOT NULL,
    name text DEFAULT 'default'::text NOT NULL,
    CONSTRAINT leader_id_length CHECK (((char_length(leader_id) > 0) AND (char_length(leader_id) < 128))),
    CONSTRAINT name_length CHECK ((name = 'default'::text))
);
CREATE TABLE mcptasks.river_migration (
    line text NOT NULL,
    version bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT line_length CHECK (((char_length(line) > 0) AND (char_length(line) < 128))),
    CONSTRAINT version_gte_1 CHECK ((version >= 1))
);
CREATE TABLE mcptasks.river_notification (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (((length(topic) > 0) AND (length(topic) < 128)))
);
CREATE SEQUENCE mcptasks.river_notification_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE mcptasks.river_notification_id_seq OWNED BY mcptasks.river_notification.id;
CREATE TABLE mcptasks.river_queue (
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    paused_at timestamp with time zone,
    updated_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);
CREATE TABLE mcptasks.usage (
    key uuid NOT NULL,
    tasks bigint NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE mcptasks.vacancies (
    namespace_key uuid NOT NULL,
    serial bigint NOT NULL,
    owner_key uuid
);
ALTER TABLE mcptasks.vacancies ALTER COLUMN serial ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME mcptasks.vacancies_serial_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE ONLY mcptasks.river_job ALTER COLUMN id SET DEFAULT nextval('mcptasks.river_job_id_seq'::regclass);
ALTER TABLE ONLY mcptasks.river_notification ALTER COLUMN id SET DEFAULT nextval('mcptasks.river_notification_id_seq'::regclass);
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'd32c5e40-e256-4c58-9305-8402db41d0c4', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a226661696c6564222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'd32c5e40-e256-4c58-9305-8402db41d0c4', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '01572ff2-51b4-45f6-b248-d5ff9c2bda7f', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'a808f3b7-bc7d-4639-ba7b-c8273d2e6a70', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a22717565756564222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '3be3d0fb-035d-4d73-b7a1-c67d7e6e5b5c', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a2261736b696e67222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, '3be3d0fb-035d-4d73-b7a1-c67d7e6e5b5c', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '25c23686-b236-4e09-9c02-f539ab8f9df7', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a2263616e63656c6c6564222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'a1af18c6-419a-486f-8599-797e836efe90', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a22776f726b696e67222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, '25c23686-b236-4e09-9c02-f539ab8f9df7', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'a1af18c6-419a-486f-8599-797e836efe90', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '045540a7-5e35-4dac-bcaf-6572db3a9b0e', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a226f70656e222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, '045540a7-5e35-4dac-bcaf-6572db3a9b0e', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, '3be3d0fb-035d-4d73-b7a1-c67d7e6e5b5c', 'sample', '\x7b227265706c79223a7b226b6579223a226669727374222c22616e73776572223a7b22616374696f6e223a226465636c696e65227d7d7d');
INSERT INTO mcptasks.leases (due_at, epoch, version, id, namespace) VALUES ('2026-12-25 19:07:07.837575+00', 1, 3, '01572ff2-51b4-45f6-b248-d5ff9c2bda7f', 'sample');
INSERT INTO mcptasks.leases (due_at, epoch, version, id, namespace) VALUES ('2026-12-25 19:07:07.881886+00', 1, 3, 'a1af18c6-419a-486f-8599-797e836efe90', 'sample');
INSERT INTO mcptasks.leases (due_at, epoch, version, id, namespace) VALUES ('2026-12-25 19:07:07.86866+00', 1, 6, '3be3d0fb-035d-4d73-b7a1-c67d7e6e5b5c', 'sample');
INSERT INTO mcptasks.mcptasks_migrations (version, applied_at) VALUES (1, '2026-12-25 19:06:57.763775+00');
INSERT INTO mcptasks.river_job (id, state, attempt, max_attempts, attempted_at, created_at, finalized_at, scheduled_at, priority, args, attempted_by, errors, kind, metadata, queue, tags, unique_key, unique_states) VALUES (1, 'available', 0, 25, '2026-12-25 19:07:00.163033+00', '2026-12-25 19:06:57.859845+00', NULL, '2026-12-25 19:07:01.764965+00', 1, '{"id": "a808f3b7-bc7d-4639-ba7b-c8273d2e6a70"}', '{vm_2026_12_25T19_06_57_805854,vm_2026_12_25T19_06_57_805854,vm_2026_12_25T19_06_57_805854,vm_2026_12_25T19_06_57_805854,vm_2026_12_25T19_06_57_805854,vm_2026_12_25T19_06_57_805854,vm_2026_12_25T19_06_57_805854}', NULL, 'mcptasks_run', '{"snoozes": 7}', 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', '{}', NULL, NULL);
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 1, '2026-12-25 19:06:57.616721+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 2, '2026-12-25 19:06:57.635578+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 3, '2026-12-25 19:06:57.677034+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 4, '2026-12-25 19:06:57.68548+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 5, '2026-12-25 19:06:57.701353+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 6, '2026-12-25 19:06:57.731+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 7, '2026-12-25 19:06:57.742489+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 8, '2026-12-25 19:06:57.761196+00');
INSERT INTO mcptasks.river_queue (name, created_at, metadata, paused_at, updated_at) VALUES ('af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', '2026-12-25 19:06:57.809067+00', '{}', NULL, '2026-12-25 19:06:57.809067+00');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.86866+00', '2026-12-25 19:06:57.915115+00', NULL, 1, 6, 9223372036854775807, 1, 2, NULL, 3, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '3be3d0fb-035d-4d73-b7a1-c67d7e6e5b5c', 'sample', 'user:ann', 'asking', 'held', 'input_required', 'halfway', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c2273657269616c223a342c226861735374657073223a747275652c227175657374696f6e73223a7b227365636f6e64223a7b2272657175657374223a7b226d6574686f64223a22656c696369746174696f6e2f637265617465222c22706172616d73223a7b226d657373616765223a227365636f6e643f222c22726571756573746564536368656d61223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b7d7d7d7d7d7d7d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.826747+00', '2026-12-25 19:06:57.840276+00', NULL, 2, 4, 9223372036854775807, 0, 0, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'd32c5e40-e256-4c58-9305-8402db41d0c4', 'sample', 'user:ann', 'failed', 'ended', 'failed', 'naïve ''text'' \ 😀, old job', NULL, '\x7b22636f6465223a2d33323630332c226d657373616765223a226e61c3af766520277465787427205c5c20f09f98802c206f6c64206a6f62227d');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.874619+00', '2026-12-25 19:06:57.93065+00', NULL, 2, 4, 9223372036854775807, 0, 0, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '25c23686-b236-4e09-9c02-f539ab8f9df7', 'sample', 'user:ann', 'cancelled', 'ended', 'cancelled', 'cancelled by the server', NULL, NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.837575+00', '2026-12-25 19:06:57.848544+00', NULL, 1, 3, 9223372036854775807, 1, 2, NULL, 1, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '01572ff2-51b4-45f6-b248-d5ff9c2bda7f', 'sample', 'user:ann', 'ordinary', 'held', 'working', 'halfway', '\x7b2272756e54696d65223a393232333337323033363835343737353830372c2273657269616c223a322c226861735374657073223a747275657d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.861074+00', '2026-12-25 19:06:57.861074+00', NULL, 1, 1, 9223372036854775807, 0, 0, 1, 1, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'a808f3b7-bc7d-4639-ba7b-c8273d2e6a70', 'sample', 'user:ann', 'queued', 'queued', 'working', '', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830377d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.881886+00', '2026-12-25 19:06:57.890998+00', NULL, 1, 3, 9223372036854775807, 1, 2, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'a1af18c6-419a-486f-8599-797e836efe90', 'sample', 'user:ann', 'working', 'held', 'working', 'halfway', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c2273657269616c223a322c226861735374657073223a747275657d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.889135+00', '2026-12-25 19:06:57.899166+00', NULL, 2, 3, 9223372036854775807, 1, 2, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '045540a7-5e35-4dac-bcaf-6572db3a9b0e', 'sample', 'user:ann', 'open', 'open', 'working', 'halfway', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c226861735374657073223a747275657d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.89294+00', '2026-12-25 19:06:57.898651+00', NULL, 2, 3, 9223372036854775807, 0, 0, NULL, 0, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '81184c59-68fc-40a8-b5e1-200bd0ed82e8', 'sample', 'user:ann', 'completed', 'ended', 'completed', '', NULL, '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a226e61c3af766520277465787427205c5c20f09f98802c206f6c64206a6f62227d5d2c2273747275637475726564436f6e74656e74223a7b22726f7773223a337d7d');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome) VALUES ('2026-12-25 19:06:57.895389+00', '2026-12-25 19:06:57.902737+00', NULL, 2, 3, 9223372036854775807, 0, 0, NULL, 0, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'f695cda3-84ba-45c7-bbcb-d1d3467f9124', 'sample', 'user:ann', 'tool_error', 'ended', 'completed', 'naïve ''text'' \ 😀, old job', '\x7b22746f6f6c4572726f72223a747275657d', '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a226e61c3af766520277465787427205c5c20f09f98802c206f6c64206a6f62227d5d2c2269734572726f72223a747275657d');
INSERT INTO mcptasks.usage (key, tasks) VALUES ('ed6a2048-f376-44f2-b68b-b02297625e0b', 5);
INSERT INTO mcptasks.usage (key, tasks) VALUES ('af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 5);
SELECT pg_catalog.setval('mcptasks.river_job_id_seq', 1, true);
SELECT pg_catalog.setval('mcptasks.river_notification_id_seq', 1, false);
SELECT pg_catalog.setval('mcptasks.vacancies_serial_seq', 4, true);
ALTER TABLE ONLY mcptasks.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (id, namespace, "position");
ALTER TABLE ONLY mcptasks.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY mcptasks.mcptasks_migrations
    ADD CONSTRAINT mcptasks_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY mcptasks.river_job
    ADD CONSTRAINT river_job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY mcptasks.river_leader
    ADD CONSTRAINT river_leader_pkey PRIMARY KEY (name);
ALTER TABLE ONLY mcptasks.river_migration
    ADD CONSTRAINT river_migration_pkey1 PRIMARY KEY (line, version);
ALTER TABLE ONLY mcptasks.river_notification
    ADD CONSTRAINT river_notification_pkey PRIMARY KEY (id);
ALTER TABLE ONLY mcptasks.river_queue
    ADD CONSTRAINT river_queue_pkey PRIMARY KEY (name);
ALTER TABLE ONLY mcptasks.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY mcptasks.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (key);
ALTER TABLE ONLY mcptasks.vacancies
    ADD CONSTRAINT vacancies_pkey PRIMARY KEY (namespace_key, serial);
CREATE INDEX river_job_args_index ON mcptasks.river_job USING gin (args);
CREATE INDEX river_job_kind ON mcptasks.river_job USING btree (kind);
CREATE INDEX river_job_metadata_index ON mcptasks.river_job USING gin (metadata);
CREATE INDEX river_job_prioritized_fetching_index ON mcptasks.river_job USING btree (state, queue, priority, scheduled_at, id);
CREATE INDEX river_job_state_and_finalized_at_index ON mcptasks.river_job USING btree (state, finalized_at) WHERE (finalized_at IS NOT NULL);
CREATE UNIQUE INDEX river_job_unique_idx ON mcptasks.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND mcptasks.river_job_state_in_bitmask(unique_states, state));
CREATE INDEX river_notification_created_at_idx ON mcptasks.river_notification USING btree (created_at);
CREATE INDEX river_notification_topic_id_idx ON mcptasks.river_notification USING btree (topic, id);
CREATE INDEX tasks_by_deadline ON mcptasks.tasks USING btree (namespace_key, due_at) WHERE ((phase <> 'ended'::text) AND (due_at IS NOT NULL));
CREATE INDEX tasks_by_expiry ON mcptasks.tasks USING btree (due_at) WHERE ((phase = 'ended'::text) AND (due_at IS NOT NULL));
CREATE INDEX tasks_by_namespace ON mcptasks.tasks USING btree (namespace_key, created_at, id);
CREATE INDEX tasks_by_owner ON mcptasks.tasks USING btree (owner_key, created_at, id) WHERE (owner_key IS NOT NULL);
CREATE INDEX tasks_unfinished ON mcptasks.tasks USING btree (namespace_key, created_at, id) WHERE (phase <> 'ended'::text);
CREATE TRIGGER created BEFORE INSERT ON mcptasks.tasks FOR EACH ROW WHEN ((new.phase = ANY (ARRAY['queued'::text, 'ended'::text]))) EXECUTE FUNCTION mcptasks.change_phase();
CREATE TRIGGER deleted BEFORE DELETE ON mcptasks.tasks FOR EACH ROW WHEN ((old.phase <> 'ended'::text)) EXECUTE FUNCTION mcptasks.change_phase();
CREATE TRIGGER limit_stall BEFORE UPDATE ON mcptasks.river_job FOR EACH ROW EXECUTE FUNCTION mcptasks.limit_stall();
CREATE TRIGGER moved BEFORE UPDATE ON mcptasks.tasks FOR EACH ROW WHEN ((old.phase <> new.phase)) EXECUTE FUNCTION mcptasks.change_phase();
ALTER TABLE ONLY mcptasks.journal
    ADD CONSTRAINT journal_id_namespace_fkey FOREIGN KEY (id, namespace) REFERENCES mcptasks.tasks(id, namespace) ON DELETE CASCADE;
ALTER TABLE ONLY mcptasks.leases
    ADD CONSTRAINT leases_id_namespace_fkey FOREIGN KEY (id, namespace) REFERENCES mcptasks.tasks(id, namespace) ON DELETE CASCADE;
