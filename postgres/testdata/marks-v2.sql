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
CREATE SCHEMA marks;
CREATE SCHEMA mcptasks;
CREATE TYPE marks.found_task AS (
	id text COLLATE pg_catalog."C",
	namespace text COLLATE pg_catalog."C",
	owner text,
	tool text,
	phase text,
	epoch bigint,
	version bigint,
	status text,
	message text,
	progress double precision,
	total double precision,
	created_at timestamp with time zone,
	updated_at timestamp with time zone,
	due_at timestamp with time zone,
	retention_ns bigint,
	state bytea,
	outcome bytea
);
CREATE TYPE marks.river_job_state AS ENUM (
    'available',
    'cancelled',
    'completed',
    'discarded',
    'pending',
    'retryable',
    'running',
    'scheduled'
);
CREATE TYPE mcptasks.found_task AS (
	id text COLLATE pg_catalog."C",
	namespace text COLLATE pg_catalog."C",
	owner text,
	tool text,
	phase text,
	epoch bigint,
	version bigint,
	status text,
	message text,
	progress double precision,
	total double precision,
	created_at timestamp with time zone,
	updated_at timestamp with time zone,
	due_at timestamp with time zone,
	retention_ns bigint,
	state bytea,
	outcome bytea
);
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
CREATE FUNCTION marks.add_usage(_key uuid, _tasks bigint) RETURNS bigint
    LANGUAGE plpgsql STRICT
    AS $$
BEGIN
    INSERT INTO "marks".usage AS u VALUES (_key, _tasks)
    ON CONFLICT (key) DO UPDATE SET tasks = u.tasks + _tasks
    RETURNING tasks INTO _tasks;
    IF _tasks = 0 THEN
        DELETE FROM "marks".usage WHERE key = _key;
    END IF;
    RETURN _tasks;
END $$;
CREATE PROCEDURE marks.advance_tasks(IN _namespace text, IN _channel text, IN _ids text[], IN _read_versions bigint[], IN _read_due_ats timestamp with time zone[], IN _updated_ats timestamp with time zone[], IN _messages text[], IN _progresses double precision[], IN _totals double precision[], IN _states bytea[], IN _entries bytea[], IN _growths bigint[], IN _stamps text[], OUT _written integer[], OUT _now timestamp with time zone)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _place   integer;
    _ignored text;
BEGIN
    CALL "marks".begin_write();
    _ignored := set_config('mcptasks_write.untallied', 'on', true);
    WITH advanced AS (
        UPDATE "marks".tasks t SET version = version + 1, marked_version = version + 1, updated_at = _updated_ats[n],
            message = _messages[n], progress = _progresses[n], total = _totals[n], state = coalesce(_states[n], state),
            journal_length = journal_length + num_nonnulls(_entries[n]),
            journal_bytes = journal_bytes + coalesce(octet_length(_entries[n]), 0), untallied_bytes = untallied_bytes + _growths[n]
        FROM generate_subscripts(_ids, 1) n, LATERAL (
            SELECT ctid FROM "marks".tasks WHERE id = _ids[n] AND namespace = _namespace AND version = _read_versions[n]
                AND (SELECT due_at FROM "marks".leases WHERE id = _ids[n] AND namespace = _namespace) = _read_due_ats[n]
            FOR NO KEY UPDATE SKIP LOCKED) task
        WHERE t.ctid = task.ctid RETURNING n, id, journal_length
    ), appended AS (
        INSERT INTO "marks".journal SELECT journal_length, id, _namespace, _entries[n] FROM advanced WHERE _entries[n] IS NOT NULL
    )
    SELECT ARRAY(SELECT n FROM advanced) INTO _written;
    IF '' <> ANY (_stamps) THEN
        IF "marks".may_commit() THEN
            COMMIT;
        END IF;
        FOREACH _place IN ARRAY _written LOOP
            CONTINUE WHEN _stamps[_place] = '';
            _ignored := pg_notify(_channel, _stamps[_place]);
        END LOOP;
    END IF;
    _now := clock_timestamp();
END $$;
CREATE PROCEDURE marks.begin_offers(IN _namespace_key uuid)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL "marks".begin_write();
    SET LOCAL synchronous_commit = off; -- an offer that a crash undoes is made again
    PERFORM pg_advisory_xact_lock(hashtextextended('"marks".line ' || _namespace_key, 0));
END $$;
CREATE PROCEDURE marks.begin_write()
    LANGUAGE plpgsql
    AS $$
DECLARE
    _ignored text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    _ignored := set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true) || set_config('jit', 'off', true)
        || set_config('lock_timeout', '10s', true);
END $$;
CREATE FUNCTION marks.cascade() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    IF OLD.phase = 'held' THEN
        DELETE FROM "marks".leases WHERE id = OLD.id AND namespace = OLD.namespace;
    END IF;
    DELETE FROM "marks".journal WHERE id = OLD.id AND namespace = OLD.namespace;
    RETURN NULL;
END $$;
CREATE FUNCTION marks.change_phase() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    _offer_id bigint;
BEGIN
    IF OLD.phase = 'queued' THEN
        DELETE FROM "marks".line WHERE id = OLD.id AND namespace_key = OLD.namespace_key RETURNING offer_id INTO _offer_id;
        DELETE FROM "marks".river_job WHERE id IN (OLD.job_id, _offer_id);
    END IF;
    IF TG_OP = 'DELETE' THEN
        INSERT INTO "marks".vacancies (namespace_key, owner_key) VALUES (OLD.namespace_key, OLD.owner_key);
        RETURN OLD;
    END IF;
    NEW.job_id := NULL;
    IF NEW.phase = 'queued' THEN
        INSERT INTO "marks".river_job (kind, queue, args, max_attempts, metadata)
        VALUES ('mcptasks_run', NEW.namespace_key::text, jsonb_build_object('id', NEW.id), 25, '{"snoozes": 0}')
        RETURNING id INTO NEW.job_id;
        INSERT INTO "marks".line VALUES (NEW.created_at, CASE WHEN NEW.wake_at > now() THEN NEW.wake_at END, NULL, NEW.job_id,
            hashtextextended(NEW.tool, 0), NEW.namespace_key, coalesce(NEW.owner_key, NEW.namespace_key), NEW.id);
    ELSIF NEW.phase = 'ended' THEN
        INSERT INTO "marks".vacancies (namespace_key, owner_key) VALUES (NEW.namespace_key, NEW.owner_key);
    END IF;
    RETURN NEW;
END $$;
CREATE FUNCTION marks.count_stages(_namespace_key uuid) RETURNS TABLE(tool text, stage text, tasks bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT tool, stage, sum(tasks)::bigint FROM (
        SELECT tool, stage, tasks FROM "marks".stage_sums WHERE namespace_key = _namespace_key
        UNION ALL
        SELECT tool, stage, tasks FROM "marks".changes WHERE namespace_key = _namespace_key AND tasks <> 0) c
    GROUP BY 1, 2 HAVING sum(tasks) > 0
$$;
CREATE PROCEDURE marks.create_task(IN _id text, IN _namespace text, IN _namespace_key uuid, IN _owner text, IN _owner_key uuid, IN _tool text, IN _phase text, IN _epoch bigint, IN _status text, IN _message text, IN _progress double precision, IN _total double precision, IN _updated_after interval, IN _due_after interval, IN _retention_ns bigint, IN _state bytea, IN _outcome bytea, IN _journal bytea[], IN _max_unfinished bigint, IN _max_owned bigint, IN _channel text, OUT _now timestamp with time zone, OUT _unfinished bigint, OUT _owned bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL enable_seqscan = off;
    -- Creators queue for the usage row, so this commit must not wait for the disk.
    SET LOCAL synchronous_commit = off;
    _unfinished := "marks".add_usage(_namespace_key, 1) - 1;
    _owned := "marks".add_usage(_owner_key, 1) - 1;
    IF _unfinished >= _max_unfinished OR _owned >= _max_owned THEN
        PERFORM "marks".settle_usage(_namespace_key);
        _unfinished := (SELECT tasks - 1 FROM "marks".usage WHERE key = _namespace_key);
        _owned := (SELECT tasks - 1 FROM "marks".usage WHERE key = _owner_key);
        IF _unfinished >= _max_unfinished OR _owned >= _max_owned THEN
            PERFORM "marks".add_usage(_namespace_key, -1), "marks".add_usage(_owner_key, -1);
            COMMIT;
            RETURN;
        END IF;
    END IF;
    _now := clock_timestamp();
    INSERT INTO "marks".tasks (
        id, namespace, namespace_key, owner, owner_key, tool, phase, epoch, version, status, message, progress, total,
        created_at, updated_at, due_at, retention_ns, state, outcome, journal_length
    ) VALUES (
        _id, _namespace, _namespace_key, _owner, _owner_key, _tool, _phase, _epoch, 1, _status, _message, _progress, _total,
        _now, _now + _updated_after, CASE WHEN _phase <> 'held' THEN _now + _due_after END, _retention_ns, _state, _outcome,
        coalesce(cardinality(_journal), 0)
    );
    IF _phase = 'held' THEN
        INSERT INTO "marks".leases VALUES (_now + _due_after, _epoch, 1, _id, _namespace);
    END IF;
    IF cardinality(_journal) > 0 THEN
        INSERT INTO "marks".journal SELECT n, _id, _namespace, entry FROM unnest(_journal) WITH ORDINALITY j (entry, n);
    END IF;
    COMMIT;
    -- Wait for the disk now, together with other creators. A row lock is logged,
    -- so this commit flushes the log, and with it the commit above.
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL enable_seqscan = off;
    PERFORM FROM "marks".tasks WHERE id = _id AND namespace = _namespace FOR KEY SHARE;
    COMMIT;
    PERFORM pg_notify(_channel, concat_ws(' ', _phase, _epoch, 1, _id));
    COMMIT;
END $$;
CREATE PROCEDURE marks.create_tasks(IN _namespace text, IN _namespace_key uuid, IN _channel text, IN _max_unfinished bigint, IN _max_owned bigint, IN _ids text[], IN _owners text[], IN _owner_keys uuid[], IN _tools text[], IN _updated_after interval[], IN _due_after interval[], IN _states bytea[], IN _outcomes bytea[], IN _phases text[], IN _epochs bigint[], IN _statuses text[], IN _messages text[], IN _progresses double precision[], IN _totals double precision[], IN _retentions bigint[], IN _stages text[], IN _wake_ats timestamp with time zone[], IN _keys text[], IN _calls text[], IN _oweds boolean[], IN _appended bigint[], IN _appended_bytes bigint[], IN _entry_tasks bigint[], IN _entry_numbers bigint[], IN _entries bytea[], OUT _created_at timestamp with time zone, OUT _joined text[], OUT _unfinished bigint[], OUT _owned bigint[], OUT _now timestamp with time zone)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _size         integer := cardinality(_ids);
    _added        integer[] := '{}'; -- places in the arrays
    _added_owners uuid[] := '{}';
    _added_keys   text[] := '{}';
    _total        bigint;
    _usages       bigint[];
    _usage        bigint;
    _holder       record;
    _ignored      text;
BEGIN
    CALL "marks".begin_write();
    _joined := array_fill(NULL::text, ARRAY[_size]);
    _unfinished := array_fill(NULL::bigint, ARRAY[_size]);
    _owned := _unfinished;
    -- This lock makes creators take turns until their commits are safe.
    _total := "marks".add_usage(_namespace_key, _size) - _size;
    IF _total + _size > least(_max_unfinished, _max_owned) THEN -- no owner has more than the namespace
        FOR settled IN 0..1 LOOP
            _usages := ARRAY(SELECT (SELECT tasks FROM "marks".usage WHERE key = owner_key) FROM unnest(_owner_keys) owner_key);
            EXIT WHEN settled = 1 OR _total + _size <= _max_unfinished AND (_max_owned - _size < ANY (_usages)) IS NOT TRUE;
            PERFORM "marks".settle_usage(_namespace_key);
            _total := (SELECT tasks - _size FROM "marks".usage WHERE key = _namespace_key);
        END LOOP;
    END IF;
    FOR n IN 1.._size LOOP
        IF _keys[n] <> '' THEN
            -- The casts hide the namespace from the indexes that begin with it.
            SELECT id, phase = 'ended' AND due_at <= clock_timestamp() AS expired INTO _holder FROM "marks".tasks
            WHERE join_key = _keys[n] AND join_key <> '' AND namespace_key::text = _namespace_key::text;
            IF _holder.expired THEN
                DELETE FROM "marks".tasks WHERE id = _holder.id AND namespace = _namespace;
                _holder.id := NULL;
            END IF;
            _joined[n] := coalesce(_holder.id, _ids[_added[array_position(_added_keys, _keys[n])]]);
            CONTINUE WHEN _joined[n] IS NOT NULL;
        END IF;
        _usage := coalesce(_usages[n], 0) + cardinality(array_positions(_added_owners, _owner_keys[n]));
        IF _total >= _max_unfinished OR _owner_keys[n] IS NOT NULL AND _usage >= _max_owned THEN
            _unfinished[n] := _total;
            _owned[n] := _usage;
        ELSE
            _total := _total + 1;
            _added := _added || n;
            _added_owners := _added_owners || _owner_keys[n];
            _added_keys := _added_keys || _keys[n];
        END IF;
    END LOOP;
    IF cardinality(_added) < _size THEN
        PERFORM "marks".add_usage(_namespace_key, cardinality(_added) - _size);
    END IF;
    IF cardinality(array_remove(_added_owners, NULL)) > 0 THEN
        INSERT INTO "marks".usage AS u SELECT key, count(*) FROM unnest(_added_owners) key WHERE key IS NOT NULL GROUP BY key
        ON CONFLICT (key) DO UPDATE SET tasks = u.tasks + excluded.tasks;
    END IF;
    _created_at := clock_timestamp();
    INSERT INTO "marks".tasks (
        id, namespace, namespace_key, owner, owner_key, tool, phase, epoch, version, marked_version, status, message, progress, total,
        created_at, updated_at, due_at, retention_ns, state, outcome, tool_error,
        stage_mark, wake_at, join_key, join_call, owed, journal_length, journal_bytes)
    SELECT _ids[n], _namespace, _namespace_key, _owners[n], _owner_keys[n], _tools[n], _phases[n], _epochs[n], 1, 1,
        _statuses[n], _messages[n], _progresses[n], _totals[n],
        _created_at, _created_at + _updated_after[n], CASE WHEN _phases[n] <> 'held' THEN _created_at + _due_after[n] END,
        _retentions[n], _states[n], _outcomes[n], "marks".is_tool_error(_phases[n], _states[n]),
        _stages[n], _wake_ats[n], _keys[n], _calls[n], _oweds[n], _appended[n], _appended_bytes[n]
    FROM unnest(_added) n;
    IF 'held' = ANY (_phases) THEN
        INSERT INTO "marks".leases
        SELECT _created_at + _due_after[n], _epochs[n], 1, _ids[n], _namespace FROM unnest(_added) n WHERE _phases[n] = 'held';
    END IF;
    IF cardinality(_entries) > 0 THEN
        INSERT INTO "marks".journal SELECT number, _ids[n], _namespace, entry
        FROM unnest(_entry_tasks, _entry_numbers, _entries) e (n, number, entry) WHERE n = ANY (_added);
    END IF;
    IF "marks".may_commit() THEN
        COMMIT;
    END IF;
    FOR n IN 1..cardinality(_added) LOOP
        _ignored := pg_notify(_channel, concat_ws(' ', _phases[_added[n]], _epochs[_added[n]], 1, _ids[_added[n]]));
    END LOOP;
    _now := clock_timestamp();
END $$;
CREATE PROCEDURE marks.decline_task(IN _namespace_key uuid, IN _id text, IN _offer_id bigint, IN _pause interval)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _row    tid;
    _job_id bigint;
BEGIN
    CALL "marks".begin_offers(_namespace_key);
    SELECT ctid, job_id INTO _row, _job_id FROM "marks".line
    WHERE id = _id AND namespace_key = _namespace_key AND offer_id = _offer_id FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        PERFORM "marks".put_back(ARRAY[_row], clock_timestamp() + _pause);
        UPDATE "marks".river_job SET metadata = metadata || jsonb_build_object('snoozes', coalesce((metadata ->> 'snoozes')::bigint, 0) + 1)
        WHERE id = (SELECT id FROM "marks".river_job WHERE id = _job_id FOR UPDATE SKIP LOCKED);
    END IF;
    COMMIT;
END $$;
CREATE FUNCTION marks.ending(_phase text, _updated_at timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN _phase = 'ended' THEN date_bin('1 minute', _updated_at, 'epoch') END
$$;
CREATE PROCEDURE marks.erase_tasks(IN _namespace text, IN _ids text[], OUT _erased bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL "marks".begin_write();
    DELETE FROM "marks".tasks WHERE ctid = ANY (ARRAY( -- locked in one order, against deadlocks
        SELECT t.ctid FROM (SELECT * FROM unnest(_ids) ORDER BY 1) wanted (id), LATERAL (
            SELECT ctid FROM "marks".tasks WHERE id = wanted.id AND namespace = _namespace AND phase = 'ended' FOR UPDATE) t));
    GET DIAGNOSTICS _erased = ROW_COUNT;
END $$;
CREATE FUNCTION marks.find_journals(_namespace text, _ids text[], _skips bigint[], _max_bytes bigint) RETURNS TABLE(place integer, entries bytea[])
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN QUERY SELECT n, CASE WHEN journal_bytes + journal_length <= _max_bytes THEN ARRAY(
        SELECT entry FROM "marks".journal WHERE id = _ids[n] AND namespace = _namespace AND position > _skips[n] ORDER BY position) END
    FROM generate_subscripts(_ids, 1) n, LATERAL (
        SELECT journal_bytes, journal_length, phase, due_at FROM "marks".tasks WHERE id = _ids[n] AND namespace = _namespace OFFSET 0) t
    WHERE (phase = 'ended' AND due_at <= now()) IS NOT TRUE;
END $$;
CREATE FUNCTION marks.find_task(_id text, _namespace text) RETURNS SETOF marks.found_task
    LANGUAGE plpgsql STABLE ROWS 1
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT id, namespace, owner, tool, phase, epoch, version, status, message,
        progress, total, created_at, updated_at, due_at, retention_ns, state, outcome
    FROM "marks".tasks WHERE id = _id AND namespace = _namespace;
END $$;
CREATE FUNCTION marks.find_tasks(_namespace text, _ids text[], _max_bytes bigint) RETURNS TABLE(id text, namespace text, owner text, tool text, phase text, epoch bigint, version bigint, status text, message text, progress double precision, total double precision, created_at timestamp with time zone, updated_at timestamp with time zone, due_at timestamp with time zone, retention_ns bigint, state bytea, stage_mark text, wake_at timestamp with time zone, join_key text, join_call text, owed boolean, outcome bytea, whole boolean, read_at timestamp with time zone)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY SELECT id, namespace, owner, tool, phase, epoch, version, status, message, progress, total, created_at, updated_at,
        CASE phase WHEN 'held' THEN (SELECT l.due_at FROM "marks".leases l WHERE l.id = t.id AND l.namespace = _namespace) ELSE due_at END,
        retention_ns, CASE WHEN fits THEN state END, stage_mark, wake_at, join_key, join_call, owed,
        CASE WHEN fits THEN outcome END, fits, clock_timestamp()
    FROM unnest(_ids) wanted, LATERAL (
        SELECT *, coalesce(octet_length(state), 0)::bigint + coalesce(octet_length(outcome), 0) <= _max_bytes AS fits
        FROM "marks".tasks WHERE id = wanted AND namespace = _namespace OFFSET 0) t
    WHERE (phase = 'ended' AND due_at <= now()) IS NOT TRUE;
END $$;
CREATE FUNCTION marks.holders(_namespace_key uuid, _tool text) RETURNS SETOF uuid
    LANGUAGE sql STABLE
    AS $$
    SELECT owner_key FROM "marks".tasks WHERE phase = 'held' AND tool = _tool
        AND hashtextextended(tool, uuid_hash_extended(namespace_key, 0)) = hashtextextended(_tool, uuid_hash_extended(_namespace_key, 0))
$$;
CREATE FUNCTION marks.is_tool_error(_phase text, _state bytea) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT _phase = 'ended' AND coalesce(substr(_state, 1, 17) = '{"toolError":true', false)
$$;
CREATE FUNCTION marks.journal_page(_namespace text, _id text, _skip bigint, _max_bytes bigint, OUT _entries bytea[], OUT _more boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    _length bigint;
    _last   bigint := _skip;
    _bytes  bigint;
BEGIN
    SELECT journal_length INTO _length FROM "marks".tasks
    WHERE id = _id AND namespace = _namespace AND (phase = 'ended' AND due_at <= now()) IS NOT TRUE;
    FOR _bytes IN
        SELECT coalesce(octet_length(entry), 0) FROM "marks".journal
        WHERE id = _id AND namespace = _namespace AND position > _skip AND position <= _length ORDER BY position
    LOOP
        _last := _last + 1;
        _max_bytes := _max_bytes - _bytes;
        EXIT WHEN _max_bytes <= 0;
    END LOOP;
    _entries := ARRAY(SELECT entry FROM "marks".journal
        WHERE id = _id AND namespace = _namespace AND position > _skip AND position <= _last ORDER BY position);
    _more := _last < _length;
END $$;
CREATE FUNCTION marks.lease_end(_id text, _namespace text) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    RETURN (SELECT due_at FROM "marks".leases WHERE id = _id AND namespace = _namespace);
END $$;
CREATE FUNCTION marks.limit_stall() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    SET LOCAL tcp_user_timeout = '5s';
    RETURN NEW;
END $$;
CREATE FUNCTION marks.may_commit() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT current_setting('statement_timeout') = '0' OR current_setting('synchronous_standby_names') = ''
$$;
CREATE FUNCTION marks.measure_journal() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    _known integer := CASE WHEN NEW.journal_length > OLD.journal_length THEN OLD.journal_length ELSE 0 END;
BEGIN
    IF NEW.journal_length IS DISTINCT FROM OLD.journal_length THEN
        UPDATE "marks".tasks SET journal_bytes = CASE WHEN _known > 0 THEN journal_bytes ELSE 0 END + (
            SELECT coalesce(sum(octet_length(entry)), 0) FROM "marks".journal
            WHERE id = NEW.id AND namespace = NEW.namespace AND position > _known)
        WHERE id = NEW.id AND namespace = NEW.namespace;
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION marks.next_in_line(_namespace_key uuid, _tool_hash bigint, _after uuid, _taken uuid[], _max_owned bigint, OUT _row tid, OUT _owner_key uuid, OUT _created_at timestamp with time zone, OUT _id text, OUT _job_id bigint, OUT _crowded boolean) RETURNS record
    LANGUAGE plpgsql
    SET enable_sort TO 'off'
    AS $$
DECLARE
    _from    uuid := _after;
    _wrapped boolean := false;
BEGIN
    LOOP
        SELECT ctid, owner_key, created_at, id, job_id INTO _row, _owner_key, _created_at, _id, _job_id FROM "marks".line
        WHERE namespace_key = _namespace_key AND tool_hash = _tool_hash AND owner_key > _from AND not_before IS NULL
        ORDER BY owner_key, created_at, id LIMIT 1 FOR UPDATE SKIP LOCKED;
        IF _wrapped AND (NOT FOUND OR _owner_key > _after) THEN
            _row := NULL;
            RETURN;
        ELSIF NOT FOUND THEN
            _wrapped := true;
            _from := '00000000-0000-0000-0000-000000000000';
        ELSIF _owner_key <> _namespace_key AND cardinality(array_positions(_taken, _owner_key)) >= _max_owned THEN
            _crowded := true;
            _from := _owner_key;
        ELSE
            RETURN;
        END IF;
    END LOOP;
END $$;
CREATE PROCEDURE marks.offer_tasks(IN _namespace_key uuid, IN _queue text, IN _free bigint, IN _lease interval, IN _pending bigint[], IN _tools text[], IN _max_held bigint[], IN _max_owned bigint[], OUT _offers bigint[], OUT _lost bigint[], OUT _crowded boolean, OUT _pause double precision)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _nobody CONSTANT uuid := '00000000-0000-0000-0000-000000000000';
    _hashes      bigint[];
    _active      integer[]; -- places in _hashes of the tools that may have more to offer
    _tool        integer;
    _taken_tools integer[] := '{}'; -- the places under a limit that are held or on offer,
    _taken_by    uuid[] := '{}';    -- and their owners
    _taken       uuid[];
    _turn        uuid;
    _tool_turns  uuid[];
    _next        record;
    _best        record;
    _best_tool   integer;
    _job         record;
    _offer_id    bigint;
BEGIN
    CALL "marks".begin_offers(_namespace_key);
    _offers := '{}';
    _crowded := false;
    PERFORM "marks".put_back(ARRAY(
        SELECT ctid FROM "marks".line WHERE namespace_key = _namespace_key AND not_before <= now()
        ORDER BY not_before LIMIT 1000 FOR UPDATE SKIP LOCKED), NULL);
    _lost := ARRAY(SELECT offer FROM unnest(_pending) offer
        WHERE (SELECT finalized_at IS NULL FROM "marks".river_job WHERE id = offer) IS NOT TRUE);
    IF _tools IS NULL THEN
        _hashes := ARRAY(
            WITH RECURSIVE tools (hash) AS (
                SELECT min(tool_hash) FROM "marks".line WHERE namespace_key = _namespace_key AND not_before IS NULL
                UNION ALL
                SELECT (SELECT min(tool_hash) FROM "marks".line WHERE namespace_key = _namespace_key AND not_before IS NULL AND tool_hash > hash)
                FROM tools WHERE hash IS NOT NULL)
            SELECT hash FROM tools WHERE hash IS NOT NULL);
    ELSE
        _hashes := ARRAY(SELECT hashtextextended(tool, 0) FROM unnest(_tools) tool);
    END IF;
    _active := ARRAY(SELECT n FROM generate_subscripts(_hashes, 1) n WHERE (
        SELECT true FROM "marks".line WHERE namespace_key = _namespace_key AND tool_hash = _hashes[n] AND not_before IS NULL LIMIT 1));
    _turn := coalesce((SELECT owner_key FROM "marks".turns WHERE namespace_key = _namespace_key AND tool_hash = 0), _nobody);
    FOREACH _tool IN ARRAY _active LOOP
        CONTINUE WHEN _max_held[_tool] IS NULL;
        _tool_turns[_tool] := coalesce(
            (SELECT owner_key FROM "marks".turns WHERE namespace_key = _namespace_key AND tool_hash = _hashes[_tool]), _nobody);
        _taken := ARRAY( -- in one statement, as a claim moves a task from the second part to the first
            SELECT * FROM "marks".holders(_namespace_key, _tools[_tool])
            UNION ALL
            SELECT owner_key FROM "marks".line WHERE namespace_key = _namespace_key AND tool_hash = _hashes[_tool] AND offer_id IS NOT NULL);
        _taken_by := _taken_by || _taken;
        _taken_tools := _taken_tools || array_fill(_tool, ARRAY[cardinality(_taken)]);
    END LOOP;
    -- Each tool puts a task forward, by its own turns if it has a limit. The worker
    -- goes to the one whose owner is next, and of those to the oldest.
    WHILE cardinality(_offers) < _free LOOP
        _best_tool := NULL;
        FOREACH _tool IN ARRAY _active LOOP
            _taken := NULL;
            IF _max_held[_tool] IS NOT NULL THEN
                _taken := ARRAY(SELECT owner FROM unnest(_taken_tools, _taken_by) p (tool, owner) WHERE tool = _tool);
            END IF;
            IF cardinality(_taken) >= _max_held[_tool] THEN
                _crowded := true;
                _active := array_remove(_active, _tool);
                CONTINUE;
            END IF;
            _next := "marks".next_in_line(_namespace_key, _hashes[_tool], coalesce(_tool_turns[_tool], _turn), _taken, _max_owned[_tool]);
            _crowded := _crowded OR _next._crowded IS TRUE;
            IF _next._row IS NULL THEN
                _active := array_remove(_active, _tool);
                CONTINUE;
            ELSIF _best_tool IS NOT NULL THEN
                CONTINUE WHEN (_best._owner_key <= _turn, _best._owner_key, _best._created_at, _best._id COLLATE "C")
                    < (_next._owner_key <= _turn, _next._owner_key, _next._created_at, _next._id COLLATE "C");
            END IF;
            _best := _next;
            _best_tool := _tool;
        END LOOP;
        EXIT WHEN _best_tool IS NULL;
        -- The offer is a copy of the task's job, unless somebody has deleted that.
        SELECT args, metadata - 'cancel_attempted_at' AS metadata INTO _job FROM "marks".river_job WHERE id = _best._job_id;
        INSERT INTO "marks".river_job (kind, queue, args, max_attempts, metadata)
        VALUES ('mcptasks_run', _queue, coalesce(_job.args, jsonb_build_object('id', _best._id)), 1, coalesce(_job.metadata, '{}'))
        RETURNING id INTO _offer_id;
        UPDATE "marks".line SET offer_id = _offer_id, not_before = now() + _lease WHERE ctid = _best._row;
        _offers := _offers || _offer_id;
        _turn := _best._owner_key;
        IF _max_held[_best_tool] IS NOT NULL THEN
            _tool_turns[_best_tool] := _turn;
            _taken_tools := _taken_tools || _best_tool;
            _taken_by := _taken_by || _turn;
        END IF;
    END LOOP;
    IF cardinality(_offers) > 0 THEN
        INSERT INTO "marks".turns
        SELECT 0, _namespace_key, _turn
        UNION ALL
        SELECT _hashes[n], _namespace_key, _tool_turns[n] FROM generate_subscripts(_hashes, 1) n WHERE _tool_turns[n] IS NOT NULL
        ON CONFLICT (namespace_key, tool_hash) DO UPDATE SET owner_key = excluded.owner_key;
    END IF;
    _pause := (SELECT extract(epoch FROM not_before) - extract(epoch FROM clock_timestamp()) FROM "marks".line
        WHERE namespace_key = _namespace_key AND not_before IS NOT NULL ORDER BY not_before LIMIT 1);
    COMMIT;
END $$;
CREATE PROCEDURE marks.purge_tasks(IN _limit bigint, OUT _purged bigint)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _namespace_key uuid := '00000000-0000-0000-0000-000000000000';
BEGIN
    LOOP
        CALL "marks".begin_write();
        SET LOCAL synchronous_commit = off; -- whatever a crash undoes is done again
        SELECT namespace_key INTO _namespace_key FROM "marks".vacancies
        WHERE namespace_key > _namespace_key ORDER BY namespace_key LIMIT 1;
        EXIT WHEN NOT FOUND;
        PERFORM "marks".settle_usage(_namespace_key);
        COMMIT;
    END LOOP;
    DELETE FROM "marks".tasks WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM "marks".tasks WHERE phase = 'ended' AND due_at <= now()
        ORDER BY due_at LIMIT _limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS _purged = ROW_COUNT;
    PERFORM "marks".sum_changes();
    COMMIT;
END $$;
CREATE FUNCTION marks.put_back(_rows tid[], _not_before timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF cardinality(_rows) > 0 THEN
        DELETE FROM "marks".river_job WHERE id = ANY (ARRAY(SELECT offer_id FROM "marks".line WHERE ctid = ANY (_rows)));
        UPDATE "marks".line SET not_before = _not_before, offer_id = NULL WHERE ctid = ANY (_rows);
    END IF;
END $$;
CREATE PROCEDURE marks.renew_leases(IN _namespace text, IN _ids text[], IN _epochs bigint[], IN _lease interval, OUT _places bigint[], OUT _versions bigint[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    _part record;
    _done record;
BEGIN
    FOR _part IN
        SELECT array_agg(id) AS ids, jsonb_object_agg(epoch || ' ' || id, place) AS places
        FROM unnest(_ids, _epochs) WITH ORDINALITY held (id, epoch, place) GROUP BY place / 500
    LOOP
        SET LOCAL synchronous_commit = off; -- the last commit flushes for all
        COMMIT;
        CALL "marks".begin_write();
        WITH touched AS (
            UPDATE "marks".leases SET due_at = CASE WHEN _part.places ? (epoch || ' ' || id) THEN clock_timestamp() + _lease ELSE due_at END
            WHERE id = ANY (_part.ids) AND namespace = _namespace
            RETURNING (_part.places -> (epoch || ' ' || id))::bigint AS place, id
        )
        SELECT array_agg(place) AS places,
            array_agg((SELECT version FROM "marks".tasks WHERE id = touched.id AND namespace = _namespace)) AS versions
        INTO _done FROM touched WHERE place IS NOT NULL;
        _places := _places || _done.places;
        _versions := _versions || _done.versions;
    END LOOP;
    COMMIT;
END $$;
CREATE FUNCTION marks.river_job_state_in_bitmask(bitmask bit, state marks.river_job_state) RETURNS boolean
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
CREATE FUNCTION marks.settle_usage(_namespace_key uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    freed record;
BEGIN
    PERFORM FROM "marks".usage WHERE key = _namespace_key FOR UPDATE;
    IF NOT FOUND THEN -- just settled to nothing; to go on unlocked could deadlock with a creator
        RETURN;
    END IF;
    FOR freed IN
        WITH gone AS (DELETE FROM "marks".vacancies WHERE namespace_key = _namespace_key RETURNING owner_key)
        SELECT owner_key AS key, count(*) AS tasks FROM gone WHERE owner_key IS NOT NULL GROUP BY owner_key
        UNION ALL
        SELECT _namespace_key, count(*) FROM gone HAVING count(*) > 0
    LOOP
        PERFORM "marks".add_usage(freed.key, -freed.tasks);
    END LOOP;
END $$;
CREATE FUNCTION marks.size(_journal_bytes bigint, _message text, _state bytea, _outcome bytea) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT 500 + _journal_bytes + octet_length(_message) + coalesce(octet_length(_state), 0) + coalesce(octet_length(_outcome), 0)
$$;
CREATE FUNCTION marks.stage(_phase text, _status text, _mark text, _tool_error boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE
        WHEN _phase <> 'ended' THEN CASE
            WHEN _mark <> '' THEN _mark
            WHEN _status = 'input_required' THEN 'waiting'
            WHEN _phase = 'held' THEN 'running'
            ELSE _phase END
        WHEN _status = 'cancelled' THEN 'cancelled'
        WHEN _status <> 'completed' THEN 'failed'
        WHEN _tool_error THEN 'tool_error'
        ELSE 'succeeded' END
$$;
CREATE FUNCTION marks.sum_changes() RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'on'
    AS $$
DECLARE
    _emptied uuid[];
BEGIN
    IF NOT EXISTS (SELECT FROM "marks".changes) OR NOT pg_try_advisory_xact_lock(hashtextextended('"marks".changes', 0)) THEN
        RETURN;
    END IF;
    WITH gone AS (
        DELETE FROM "marks".changes RETURNING *
    ), stages AS (
        INSERT INTO "marks".stage_sums AS s
        SELECT sum(tasks), hashtextextended(tool, 0), namespace_key, tool, stage FROM gone GROUP BY 3, 4, 5 HAVING sum(tasks) <> 0
        ON CONFLICT (namespace_key, tool_hash, stage) DO UPDATE SET tasks = s.tasks + excluded.tasks
    ), endings AS (
        INSERT INTO "marks".ending_sums AS s
        SELECT sum(tasks), hashtextextended(tool, 0), minute, namespace_key, tool, stage FROM gone
        WHERE minute > now() - interval '25 hours' GROUP BY 3, 4, 5, 6
        ON CONFLICT (minute, namespace_key, tool_hash, stage) DO UPDATE SET tasks = s.tasks + excluded.tasks
    ), bytes AS (
        INSERT INTO "marks".byte_sums AS s SELECT owner_key, sum(bytes) FROM gone GROUP BY 1
        ON CONFLICT (owner_key) DO UPDATE SET bytes = s.bytes + excluded.bytes RETURNING *
    )
    SELECT array_agg(owner_key) INTO _emptied FROM bytes b WHERE b.bytes = 0;
    DELETE FROM "marks".stage_sums WHERE tasks = 0;
    SET LOCAL enable_seqscan = off;
    DELETE FROM "marks".byte_sums WHERE owner_key = ANY (_emptied);
    DELETE FROM "marks".ending_sums WHERE minute <= now() - interval '25 hours';
END $$;
CREATE FUNCTION marks.tally() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO "marks".changes
        SELECT count(*), sum("marks".size(journal_bytes - untallied_bytes, message, state, outcome)), "marks".ending(phase, updated_at),
            namespace_key, coalesce(owner_key, namespace_key), tool, "marks".stage(phase, status, stage_mark, tool_error)
        FROM added GROUP BY 3, 4, 5, 6, 7;
    ELSIF TG_OP = 'DELETE' THEN -- an ending still counts
        INSERT INTO "marks".changes
        SELECT -count(*), -sum("marks".size(journal_bytes - untallied_bytes, message, state, outcome)), NULL,
            namespace_key, coalesce(owner_key, namespace_key), tool, "marks".stage(phase, status, stage_mark, tool_error)
        FROM removed GROUP BY 4, 5, 6, 7;
    ELSE
        INSERT INTO "marks".changes
        SELECT sum(sign), sum(sign * bytes), "marks".ending(phase, updated_at),
            namespace_key, coalesce(owner_key, namespace_key), tool, "marks".stage(phase, status, stage_mark, tool_error)
        FROM (
            SELECT 1 AS sign, "marks".size(journal_bytes - untallied_bytes, message, state, outcome) AS bytes,
                namespace_key, owner_key, tool, phase, status, stage_mark, tool_error, updated_at FROM added
            UNION ALL
            SELECT -1, "marks".size(journal_bytes - untallied_bytes, message, state, outcome),
                namespace_key, owner_key, tool, phase, status, stage_mark, tool_error, updated_at FROM removed) t
        GROUP BY 3, 4, 5, 6, 7 HAVING sum(sign) <> 0 OR sum(sign * bytes) <> 0;
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION marks.unmark() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NEW.wake_at := NULL;
    NEW.stage_mark := '';
    NEW.untallied_bytes := 0;
    NEW.tool_error := "marks".is_tool_error(NEW.phase, NEW.state);
    IF NEW.journal_length = 0 THEN
        NEW.journal_bytes := 0;
    END IF;
    RETURN NEW;
END $$;
CREATE PROCEDURE marks.update_task(IN _id text, IN _namespace text, IN _read_version bigint, IN _read_held boolean, IN _read_due_at timestamp with time zone, IN _phase text, IN _epoch bigint, IN _status text, IN _message text, IN _progress double precision, IN _total double precision, IN _updated_at timestamp with time zone, IN _due_at timestamp with time zone, IN _retention_ns bigint, IN _keep_state boolean, IN _state bytea, IN _outcome bytea, IN _clear_journal boolean, IN _append bytea[], IN _channel text, OUT _written boolean)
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
    UPDATE "marks".tasks SET
        version = _version, phase = _phase, epoch = _epoch, status = _status, message = _message,
        progress = _progress, total = _total, updated_at = _updated_at, retention_ns = _retention_ns,
        due_at = CASE WHEN _phase <> 'held' THEN _due_at END,
        state = CASE WHEN _keep_state THEN state ELSE _state END, outcome = _outcome,
        journal_length = CASE WHEN _clear_journal THEN 0 ELSE journal_length END + _appended
    WHERE id = _id AND namespace = _namespace AND version = _read_version
    RETURNING journal_length INTO _journal_length;
    IF FOUND AND _read_held AND _phase = 'held' THEN
        UPDATE "marks".leases SET due_at = _due_at, epoch = _epoch, version = _version
        WHERE id = _id AND namespace = _namespace AND due_at IS NOT DISTINCT FROM _read_due_at;
    ELSIF FOUND AND _read_held THEN
        DELETE FROM "marks".leases
        WHERE id = _id AND namespace = _namespace AND due_at IS NOT DISTINCT FROM _read_due_at;
    ELSIF FOUND AND _phase = 'held' THEN
        INSERT INTO "marks".leases VALUES (_due_at, _epoch, _version, _id, _namespace);
    END IF;
    IF NOT FOUND THEN
        ROLLBACK;
        RETURN;
    END IF;
    IF _clear_journal THEN
        DELETE FROM "marks".journal WHERE id = _id AND namespace = _namespace;
    END IF;
    IF _appended > 0 THEN
        INSERT INTO "marks".journal
        SELECT _journal_length - _appended + n, _id, _namespace, entry FROM unnest(_append) WITH ORDINALITY j (entry, n);
    END IF;
    COMMIT;
    _written := true;
    PERFORM pg_notify(_channel, concat_ws(' ', _phase, _epoch, _version, _id));
    COMMIT;
END $$;
CREATE PROCEDURE marks.update_tasks(IN _namespace text, IN _namespace_key uuid, IN _channel text, IN _tool text, IN _max_held bigint, IN _max_owned bigint, IN _ids text[], IN _read_versions bigint[], IN _read_held boolean[], IN _read_due_ats timestamp with time zone[], IN _updated_ats timestamp with time zone[], IN _due_ats timestamp with time zone[], IN _clear_journal boolean[], IN _keep_state boolean[], IN _states bytea[], IN _keep_outcome boolean[], IN _outcomes bytea[], IN _phases text[], IN _epochs bigint[], IN _statuses text[], IN _messages text[], IN _progresses double precision[], IN _totals double precision[], IN _retentions bigint[], IN _stages text[], IN _wake_ats timestamp with time zone[], IN _keys text[], IN _calls text[], IN _oweds boolean[], IN _appended bigint[], IN _appended_bytes bigint[], IN _entry_tasks bigint[], IN _entry_numbers bigint[], IN _entries bytea[], OUT _written integer[], OUT _held bigint[], OUT _owned bigint[], OUT _now timestamp with time zone)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _task    record;
    _tasks   tid[];     -- these three go by place in the arrays
    _leases  tid[];
    _lengths integer[];
    _holders uuid[];
    _usage   bigint;
    _stay    integer[]; -- places of the tasks that keep their lease,
    _gain    integer[]; -- and of those that get one
    _lost    tid[];
    _cleared text[];
    _ignored text;
BEGIN
    CALL "marks".begin_write();
    _written := '{}';
    IF _tool IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(_channel || _tool, 0));
        _holders := ARRAY(SELECT * FROM "marks".holders(_namespace_key, _tool));
        _held := array_fill(NULL::bigint, ARRAY[cardinality(_ids)]);
        _owned := _held;
    END IF;
    FOR _task IN
        SELECT n, t.ctid AS row, t.owner_key, t.journal_length, (
            SELECT ctid FROM "marks".leases
            WHERE _read_held[n] AND id = _ids[n] AND namespace = _namespace AND due_at IS NOT DISTINCT FROM _read_due_ats[n]
            FOR UPDATE SKIP LOCKED) AS lease
        FROM generate_subscripts(_ids, 1) n, LATERAL (
            SELECT ctid, owner_key, journal_length FROM "marks".tasks
            WHERE id = _ids[n] AND namespace = _namespace AND version = _read_versions[n] FOR NO KEY UPDATE SKIP LOCKED) t
    LOOP
        CONTINUE WHEN _read_held[_task.n] AND _task.lease IS NULL;
        IF _tool IS NOT NULL THEN
            _usage := cardinality(array_positions(_holders, _task.owner_key));
            IF cardinality(_holders) >= _max_held OR _task.owner_key IS NOT NULL AND _usage >= _max_owned THEN
                _held[_task.n] := cardinality(_holders);
                _owned[_task.n] := _usage;
                CONTINUE;
            END IF;
            _holders := _holders || _task.owner_key;
        END IF;
        _written := _written || _task.n;
        _tasks[_task.n] := _task.row;
        _lengths[_task.n] := CASE WHEN _clear_journal[_task.n] THEN 0 ELSE _task.journal_length END;
        IF _lengths[_task.n] < _task.journal_length THEN
            _cleared := _cleared || _ids[_task.n];
        END IF;
        IF _phases[_task.n] = 'held' AND _read_held[_task.n] THEN
            _stay := _stay || _task.n;
            _leases[_task.n] := _task.lease;
        ELSIF _phases[_task.n] = 'held' THEN
            _gain := _gain || _task.n;
        ELSIF _read_held[_task.n] THEN
            _lost := _lost || _task.lease;
        END IF;
    END LOOP;
    -- Rows are joined by ctid, for which no statistics can suggest a scan.
    UPDATE "marks".tasks t SET
        version = version + 1, marked_version = version + 1, phase = _phases[n], epoch = _epochs[n],
        status = _statuses[n], message = _messages[n], progress = _progresses[n], total = _totals[n],
        updated_at = _updated_ats[n], due_at = CASE WHEN _phases[n] <> 'held' THEN _due_ats[n] END, retention_ns = _retentions[n],
        state = CASE WHEN _keep_state[n] THEN state ELSE _states[n] END,
        outcome = CASE WHEN _keep_outcome[n] THEN outcome ELSE _outcomes[n] END,
        tool_error = "marks".is_tool_error(_phases[n], CASE WHEN _keep_state[n] THEN state ELSE _states[n] END),
        stage_mark = _stages[n], wake_at = _wake_ats[n], join_key = _keys[n], join_call = _calls[n], owed = _oweds[n],
        journal_length = _lengths[n] + _appended[n],
        journal_bytes = CASE WHEN _clear_journal[n] THEN 0 ELSE journal_bytes END + _appended_bytes[n], untallied_bytes = 0
    FROM unnest(_written) n WHERE t.ctid = _tasks[n];
    IF _stay IS NOT NULL THEN
        UPDATE "marks".leases l SET due_at = _due_ats[n], epoch = _epochs[n], version = _read_versions[n] + 1
        FROM unnest(_stay) n WHERE l.ctid = _leases[n];
    END IF;
    IF _gain IS NOT NULL THEN
        INSERT INTO "marks".leases SELECT _due_ats[n], _epochs[n], _read_versions[n] + 1, _ids[n], _namespace FROM unnest(_gain) n;
    END IF;
    IF _lost IS NOT NULL THEN
        DELETE FROM "marks".leases WHERE ctid = ANY (_lost);
    END IF;
    IF _cleared IS NOT NULL THEN
        DELETE FROM "marks".journal WHERE id = ANY (_cleared) AND namespace = _namespace;
    END IF;
    IF cardinality(_entries) > 0 THEN
        INSERT INTO "marks".journal SELECT _lengths[n] + number, _ids[n], _namespace, entry
        FROM unnest(_entry_tasks, _entry_numbers, _entries) e (n, number, entry) WHERE _lengths[n] IS NOT NULL;
    END IF;
    IF cardinality(_written) = 0 THEN
        ROLLBACK; -- a commit of row locks alone would wait for the disk
    ELSIF "marks".may_commit() THEN
        COMMIT;
    END IF;
    FOR n IN 1..cardinality(_written) LOOP
        _ignored := pg_notify(_channel,
            concat_ws(' ', _phases[_written[n]], _epochs[_written[n]], _read_versions[_written[n]] + 1, _ids[_written[n]]));
    END LOOP;
    _now := clock_timestamp();
END $$;
CREATE PROCEDURE marks.withdraw_offers(IN _namespace_key uuid, IN _queue text, IN _channel text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _rows tid[];
BEGIN
    CALL "marks".begin_offers(_namespace_key);
    _rows := ARRAY(
        SELECT ctid FROM "marks".line WHERE namespace_key = _namespace_key AND offer_id IS NOT NULL
            AND (SELECT queue FROM "marks".river_job WHERE id = offer_id) = _queue
        FOR UPDATE SKIP LOCKED);
    PERFORM "marks".put_back(_rows, NULL);
    DELETE FROM "marks".river_queue WHERE name = _queue;
    COMMIT;
    IF cardinality(_rows) > 0 THEN
        PERFORM pg_notify(_channel, '');
    END IF;
END $$;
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
CREATE PROCEDURE mcptasks.advance_tasks(IN _namespace text, IN _channel text, IN _ids text[], IN _read_versions bigint[], IN _read_due_ats timestamp with time zone[], IN _updated_ats timestamp with time zone[], IN _messages text[], IN _progresses double precision[], IN _totals double precision[], IN _states bytea[], IN _entries bytea[], IN _growths bigint[], IN _stamps text[], OUT _written integer[], OUT _now timestamp with time zone)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _place   integer;
    _ignored text;
BEGIN
    CALL mcptasks.begin_write();
    _ignored := set_config('mcptasks_write.untallied', 'on', true);
    WITH advanced AS (
        UPDATE mcptasks.tasks t SET version = version + 1, marked_version = version + 1, updated_at = _updated_ats[n],
            message = _messages[n], progress = _progresses[n], total = _totals[n], state = coalesce(_states[n], state),
            journal_length = journal_length + num_nonnulls(_entries[n]),
            journal_bytes = journal_bytes + coalesce(octet_length(_entries[n]), 0), untallied_bytes = untallied_bytes + _growths[n]
        FROM generate_subscripts(_ids, 1) n, LATERAL (
            SELECT ctid FROM mcptasks.tasks WHERE id = _ids[n] AND namespace = _namespace AND version = _read_versions[n]
                AND (SELECT due_at FROM mcptasks.leases WHERE id = _ids[n] AND namespace = _namespace) = _read_due_ats[n]
            FOR NO KEY UPDATE SKIP LOCKED) task
        WHERE t.ctid = task.ctid RETURNING n, id, journal_length
    ), appended AS (
        INSERT INTO mcptasks.journal SELECT journal_length, id, _namespace, _entries[n] FROM advanced WHERE _entries[n] IS NOT NULL
    )
    SELECT ARRAY(SELECT n FROM advanced) INTO _written;
    IF '' <> ANY (_stamps) THEN
        IF mcptasks.may_commit() THEN
            COMMIT;
        END IF;
        FOREACH _place IN ARRAY _written LOOP
            CONTINUE WHEN _stamps[_place] = '';
            _ignored := pg_notify(_channel, _stamps[_place]);
        END LOOP;
    END IF;
    _now := clock_timestamp();
END $$;
CREATE PROCEDURE mcptasks.begin_offers(IN _namespace_key uuid)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL mcptasks.begin_write();
    SET LOCAL synchronous_commit = off; -- an offer that a crash undoes is made again
    PERFORM pg_advisory_xact_lock(hashtextextended('mcptasks.line ' || _namespace_key, 0));
END $$;
CREATE PROCEDURE mcptasks.begin_write()
    LANGUAGE plpgsql
    AS $$
DECLARE
    _ignored text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    _ignored := set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true) || set_config('jit', 'off', true)
        || set_config('lock_timeout', '10s', true);
END $$;
CREATE FUNCTION mcptasks.cascade() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    IF OLD.phase = 'held' THEN
        DELETE FROM mcptasks.leases WHERE id = OLD.id AND namespace = OLD.namespace;
    END IF;
    DELETE FROM mcptasks.journal WHERE id = OLD.id AND namespace = OLD.namespace;
    RETURN NULL;
END $$;
CREATE FUNCTION mcptasks.change_phase() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    _offer_id bigint;
BEGIN
    IF OLD.phase = 'queued' THEN
        DELETE FROM mcptasks.line WHERE id = OLD.id AND namespace_key = OLD.namespace_key RETURNING offer_id INTO _offer_id;
        DELETE FROM mcptasks.river_job WHERE id IN (OLD.job_id, _offer_id);
    END IF;
    IF TG_OP = 'DELETE' THEN
        INSERT INTO mcptasks.vacancies (namespace_key, owner_key) VALUES (OLD.namespace_key, OLD.owner_key);
        RETURN OLD;
    END IF;
    NEW.job_id := NULL;
    IF NEW.phase = 'queued' THEN
        INSERT INTO mcptasks.river_job (kind, queue, args, max_attempts, metadata)
        VALUES ('mcptasks_run', NEW.namespace_key::text, jsonb_build_object('id', NEW.id), 25, '{"snoozes": 0}')
        RETURNING id INTO NEW.job_id;
        INSERT INTO mcptasks.line VALUES (NEW.created_at, CASE WHEN NEW.wake_at > now() THEN NEW.wake_at END, NULL, NEW.job_id,
            hashtextextended(NEW.tool, 0), NEW.namespace_key, coalesce(NEW.owner_key, NEW.namespace_key), NEW.id);
    ELSIF NEW.phase = 'ended' THEN
        INSERT INTO mcptasks.vacancies (namespace_key, owner_key) VALUES (NEW.namespace_key, NEW.owner_key);
    END IF;
    RETURN NEW;
END $$;
CREATE FUNCTION mcptasks.count_stages(_namespace_key uuid) RETURNS TABLE(tool text, stage text, tasks bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT tool, stage, sum(tasks)::bigint FROM (
        SELECT tool, stage, tasks FROM mcptasks.stage_sums WHERE namespace_key = _namespace_key
        UNION ALL
        SELECT tool, stage, tasks FROM mcptasks.changes WHERE namespace_key = _namespace_key AND tasks <> 0) c
    GROUP BY 1, 2 HAVING sum(tasks) > 0
$$;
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
CREATE PROCEDURE mcptasks.create_tasks(IN _namespace text, IN _namespace_key uuid, IN _channel text, IN _max_unfinished bigint, IN _max_owned bigint, IN _ids text[], IN _owners text[], IN _owner_keys uuid[], IN _tools text[], IN _updated_after interval[], IN _due_after interval[], IN _states bytea[], IN _outcomes bytea[], IN _phases text[], IN _epochs bigint[], IN _statuses text[], IN _messages text[], IN _progresses double precision[], IN _totals double precision[], IN _retentions bigint[], IN _stages text[], IN _wake_ats timestamp with time zone[], IN _keys text[], IN _calls text[], IN _oweds boolean[], IN _appended bigint[], IN _appended_bytes bigint[], IN _entry_tasks bigint[], IN _entry_numbers bigint[], IN _entries bytea[], OUT _created_at timestamp with time zone, OUT _joined text[], OUT _unfinished bigint[], OUT _owned bigint[], OUT _now timestamp with time zone)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _size         integer := cardinality(_ids);
    _added        integer[] := '{}'; -- places in the arrays
    _added_owners uuid[] := '{}';
    _added_keys   text[] := '{}';
    _total        bigint;
    _usages       bigint[];
    _usage        bigint;
    _holder       record;
    _ignored      text;
BEGIN
    CALL mcptasks.begin_write();
    _joined := array_fill(NULL::text, ARRAY[_size]);
    _unfinished := array_fill(NULL::bigint, ARRAY[_size]);
    _owned := _unfinished;
    -- This lock makes creators take turns until their commits are safe.
    _total := mcptasks.add_usage(_namespace_key, _size) - _size;
    IF _total + _size > least(_max_unfinished, _max_owned) THEN -- no owner has more than the namespace
        FOR settled IN 0..1 LOOP
            _usages := ARRAY(SELECT (SELECT tasks FROM mcptasks.usage WHERE key = owner_key) FROM unnest(_owner_keys) owner_key);
            EXIT WHEN settled = 1 OR _total + _size <= _max_unfinished AND (_max_owned - _size < ANY (_usages)) IS NOT TRUE;
            PERFORM mcptasks.settle_usage(_namespace_key);
            _total := (SELECT tasks - _size FROM mcptasks.usage WHERE key = _namespace_key);
        END LOOP;
    END IF;
    FOR n IN 1.._size LOOP
        IF _keys[n] <> '' THEN
            -- The casts hide the namespace from the indexes that begin with it.
            SELECT id, phase = 'ended' AND due_at <= clock_timestamp() AS expired INTO _holder FROM mcptasks.tasks
            WHERE join_key = _keys[n] AND join_key <> '' AND namespace_key::text = _namespace_key::text;
            IF _holder.expired THEN
                DELETE FROM mcptasks.tasks WHERE id = _holder.id AND namespace = _namespace;
                _holder.id := NULL;
            END IF;
            _joined[n] := coalesce(_holder.id, _ids[_added[array_position(_added_keys, _keys[n])]]);
            CONTINUE WHEN _joined[n] IS NOT NULL;
        END IF;
        _usage := coalesce(_usages[n], 0) + cardinality(array_positions(_added_owners, _owner_keys[n]));
        IF _total >= _max_unfinished OR _owner_keys[n] IS NOT NULL AND _usage >= _max_owned THEN
            _unfinished[n] := _total;
            _owned[n] := _usage;
        ELSE
            _total := _total + 1;
            _added := _added || n;
            _added_owners := _added_owners || _owner_keys[n];
            _added_keys := _added_keys || _keys[n];
        END IF;
    END LOOP;
    IF cardinality(_added) < _size THEN
        PERFORM mcptasks.add_usage(_namespace_key, cardinality(_added) - _size);
    END IF;
    IF cardinality(array_remove(_added_owners, NULL)) > 0 THEN
        INSERT INTO mcptasks.usage AS u SELECT key, count(*) FROM unnest(_added_owners) key WHERE key IS NOT NULL GROUP BY key
        ON CONFLICT (key) DO UPDATE SET tasks = u.tasks + excluded.tasks;
    END IF;
    _created_at := clock_timestamp();
    INSERT INTO mcptasks.tasks (
        id, namespace, namespace_key, owner, owner_key, tool, phase, epoch, version, marked_version, status, message, progress, total,
        created_at, updated_at, due_at, retention_ns, state, outcome, tool_error,
        stage_mark, wake_at, join_key, join_call, owed, journal_length, journal_bytes)
    SELECT _ids[n], _namespace, _namespace_key, _owners[n], _owner_keys[n], _tools[n], _phases[n], _epochs[n], 1, 1,
        _statuses[n], _messages[n], _progresses[n], _totals[n],
        _created_at, _created_at + _updated_after[n], CASE WHEN _phases[n] <> 'held' THEN _created_at + _due_after[n] END,
        _retentions[n], _states[n], _outcomes[n], mcptasks.is_tool_error(_phases[n], _states[n]),
        _stages[n], _wake_ats[n], _keys[n], _calls[n], _oweds[n], _appended[n], _appended_bytes[n]
    FROM unnest(_added) n;
    IF 'held' = ANY (_phases) THEN
        INSERT INTO mcptasks.leases
        SELECT _created_at + _due_after[n], _epochs[n], 1, _ids[n], _namespace FROM unnest(_added) n WHERE _phases[n] = 'held';
    END IF;
    IF cardinality(_entries) > 0 THEN
        INSERT INTO mcptasks.journal SELECT number, _ids[n], _namespace, entry
        FROM unnest(_entry_tasks, _entry_numbers, _entries) e (n, number, entry) WHERE n = ANY (_added);
    END IF;
    IF mcptasks.may_commit() THEN
        COMMIT;
    END IF;
    FOR n IN 1..cardinality(_added) LOOP
        _ignored := pg_notify(_channel, concat_ws(' ', _phases[_added[n]], _epochs[_added[n]], 1, _ids[_added[n]]));
    END LOOP;
    _now := clock_timestamp();
END $$;
CREATE PROCEDURE mcptasks.decline_task(IN _namespace_key uuid, IN _id text, IN _offer_id bigint, IN _pause interval)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _row    tid;
    _job_id bigint;
BEGIN
    CALL mcptasks.begin_offers(_namespace_key);
    SELECT ctid, job_id INTO _row, _job_id FROM mcptasks.line
    WHERE id = _id AND namespace_key = _namespace_key AND offer_id = _offer_id FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        PERFORM mcptasks.put_back(ARRAY[_row], clock_timestamp() + _pause);
        UPDATE mcptasks.river_job SET metadata = metadata || jsonb_build_object('snoozes', coalesce((metadata ->> 'snoozes')::bigint, 0) + 1)
        WHERE id = (SELECT id FROM mcptasks.river_job WHERE id = _job_id FOR UPDATE SKIP LOCKED);
    END IF;
    COMMIT;
END $$;
CREATE FUNCTION mcptasks.ending(_phase text, _updated_at timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN _phase = 'ended' THEN date_bin('1 minute', _updated_at, 'epoch') END
$$;
CREATE PROCEDURE mcptasks.erase_tasks(IN _namespace text, IN _ids text[], OUT _erased bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL mcptasks.begin_write();
    DELETE FROM mcptasks.tasks WHERE ctid = ANY (ARRAY( -- locked in one order, against deadlocks
        SELECT t.ctid FROM (SELECT * FROM unnest(_ids) ORDER BY 1) wanted (id), LATERAL (
            SELECT ctid FROM mcptasks.tasks WHERE id = wanted.id AND namespace = _namespace AND phase = 'ended' FOR UPDATE) t));
    GET DIAGNOSTICS _erased = ROW_COUNT;
END $$;
CREATE FUNCTION mcptasks.find_journals(_namespace text, _ids text[], _skips bigint[], _max_bytes bigint) RETURNS TABLE(place integer, entries bytea[])
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN QUERY SELECT n, CASE WHEN journal_bytes + journal_length <= _max_bytes THEN ARRAY(
        SELECT entry FROM mcptasks.journal WHERE id = _ids[n] AND namespace = _namespace AND position > _skips[n] ORDER BY position) END
    FROM generate_subscripts(_ids, 1) n, LATERAL (
        SELECT journal_bytes, journal_length, phase, due_at FROM mcptasks.tasks WHERE id = _ids[n] AND namespace = _namespace OFFSET 0) t
    WHERE (phase = 'ended' AND due_at <= now()) IS NOT TRUE;
END $$;
CREATE FUNCTION mcptasks.find_task(_id text, _namespace text) RETURNS SETOF mcptasks.found_task
    LANGUAGE plpgsql STABLE ROWS 1
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT id, namespace, owner, tool, phase, epoch, version, status, message,
        progress, total, created_at, updated_at, due_at, retention_ns, state, outcome
    FROM mcptasks.tasks WHERE id = _id AND namespace = _namespace;
END $$;
CREATE FUNCTION mcptasks.find_tasks(_namespace text, _ids text[], _max_bytes bigint) RETURNS TABLE(id text, namespace text, owner text, tool text, phase text, epoch bigint, version bigint, status text, message text, progress double precision, total double precision, created_at timestamp with time zone, updated_at timestamp with time zone, due_at timestamp with time zone, retention_ns bigint, state bytea, stage_mark text, wake_at timestamp with time zone, join_key text, join_call text, owed boolean, outcome bytea, whole boolean, read_at timestamp with time zone)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY SELECT id, namespace, owner, tool, phase, epoch, version, status, message, progress, total, created_at, updated_at,
        CASE phase WHEN 'held' THEN (SELECT l.due_at FROM mcptasks.leases l WHERE l.id = t.id AND l.namespace = _namespace) ELSE due_at END,
        retention_ns, CASE WHEN fits THEN state END, stage_mark, wake_at, join_key, join_call, owed,
        CASE WHEN fits THEN outcome END, fits, clock_timestamp()
    FROM unnest(_ids) wanted, LATERAL (
        SELECT *, coalesce(octet_length(state), 0)::bigint + coalesce(octet_length(outcome), 0) <= _max_bytes AS fits
        FROM mcptasks.tasks WHERE id = wanted AND namespace = _namespace OFFSET 0) t
    WHERE (phase = 'ended' AND due_at <= now()) IS NOT TRUE;
END $$;
CREATE FUNCTION mcptasks.holders(_namespace_key uuid, _tool text) RETURNS SETOF uuid
    LANGUAGE sql STABLE
    AS $$
    SELECT owner_key FROM mcptasks.tasks WHERE phase = 'held' AND tool = _tool
        AND hashtextextended(tool, uuid_hash_extended(namespace_key, 0)) = hashtextextended(_tool, uuid_hash_extended(_namespace_key, 0))
$$;
CREATE FUNCTION mcptasks.is_tool_error(_phase text, _state bytea) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT _phase = 'ended' AND coalesce(substr(_state, 1, 17) = '{"toolError":true', false)
$$;
CREATE FUNCTION mcptasks.journal_page(_namespace text, _id text, _skip bigint, _max_bytes bigint, OUT _entries bytea[], OUT _more boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    _length bigint;
    _last   bigint := _skip;
    _bytes  bigint;
BEGIN
    SELECT journal_length INTO _length FROM mcptasks.tasks
    WHERE id = _id AND namespace = _namespace AND (phase = 'ended' AND due_at <= now()) IS NOT TRUE;
    FOR _bytes IN
        SELECT coalesce(octet_length(entry), 0) FROM mcptasks.journal
        WHERE id = _id AND namespace = _namespace AND position > _skip AND position <= _length ORDER BY position
    LOOP
        _last := _last + 1;
        _max_bytes := _max_bytes - _bytes;
        EXIT WHEN _max_bytes <= 0;
    END LOOP;
    _entries := ARRAY(SELECT entry FROM mcptasks.journal
        WHERE id = _id AND namespace = _namespace AND position > _skip AND position <= _last ORDER BY position);
    _more := _last < _length;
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
CREATE FUNCTION mcptasks.may_commit() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT current_setting('statement_timeout') = '0' OR current_setting('synchronous_standby_names') = ''
$$;
CREATE FUNCTION mcptasks.measure_journal() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    _known integer := CASE WHEN NEW.journal_length > OLD.journal_length THEN OLD.journal_length ELSE 0 END;
BEGIN
    IF NEW.journal_length IS DISTINCT FROM OLD.journal_length THEN
        UPDATE mcptasks.tasks SET journal_bytes = CASE WHEN _known > 0 THEN journal_bytes ELSE 0 END + (
            SELECT coalesce(sum(octet_length(entry)), 0) FROM mcptasks.journal
            WHERE id = NEW.id AND namespace = NEW.namespace AND position > _known)
        WHERE id = NEW.id AND namespace = NEW.namespace;
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION mcptasks.next_in_line(_namespace_key uuid, _tool_hash bigint, _after uuid, _taken uuid[], _max_owned bigint, OUT _row tid, OUT _owner_key uuid, OUT _created_at timestamp with time zone, OUT _id text, OUT _job_id bigint, OUT _crowded boolean) RETURNS record
    LANGUAGE plpgsql
    SET enable_sort TO 'off'
    AS $$
DECLARE
    _from    uuid := _after;
    _wrapped boolean := false;
BEGIN
    LOOP
        SELECT ctid, owner_key, created_at, id, job_id INTO _row, _owner_key, _created_at, _id, _job_id FROM mcptasks.line
        WHERE namespace_key = _namespace_key AND tool_hash = _tool_hash AND owner_key > _from AND not_before IS NULL
        ORDER BY owner_key, created_at, id LIMIT 1 FOR UPDATE SKIP LOCKED;
        IF _wrapped AND (NOT FOUND OR _owner_key > _after) THEN
            _row := NULL;
            RETURN;
        ELSIF NOT FOUND THEN
            _wrapped := true;
            _from := '00000000-0000-0000-0000-000000000000';
        ELSIF _owner_key <> _namespace_key AND cardinality(array_positions(_taken, _owner_key)) >= _max_owned THEN
            _crowded := true;
            _from := _owner_key;
        ELSE
            RETURN;
        END IF;
    END LOOP;
END $$;
CREATE PROCEDURE mcptasks.offer_tasks(IN _namespace_key uuid, IN _queue text, IN _free bigint, IN _lease interval, IN _pending bigint[], IN _tools text[], IN _max_held bigint[], IN _max_owned bigint[], OUT _offers bigint[], OUT _lost bigint[], OUT _crowded boolean, OUT _pause double precision)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _nobody CONSTANT uuid := '00000000-0000-0000-0000-000000000000';
    _hashes      bigint[];
    _active      integer[]; -- places in _hashes of the tools that may have more to offer
    _tool        integer;
    _taken_tools integer[] := '{}'; -- the places under a limit that are held or on offer,
    _taken_by    uuid[] := '{}';    -- and their owners
    _taken       uuid[];
    _turn        uuid;
    _tool_turns  uuid[];
    _next        record;
    _best        record;
    _best_tool   integer;
    _job         record;
    _offer_id    bigint;
BEGIN
    CALL mcptasks.begin_offers(_namespace_key);
    _offers := '{}';
    _crowded := false;
    PERFORM mcptasks.put_back(ARRAY(
        SELECT ctid FROM mcptasks.line WHERE namespace_key = _namespace_key AND not_before <= now()
        ORDER BY not_before LIMIT 1000 FOR UPDATE SKIP LOCKED), NULL);
    _lost := ARRAY(SELECT offer FROM unnest(_pending) offer
        WHERE (SELECT finalized_at IS NULL FROM mcptasks.river_job WHERE id = offer) IS NOT TRUE);
    IF _tools IS NULL THEN
        _hashes := ARRAY(
            WITH RECURSIVE tools (hash) AS (
                SELECT min(tool_hash) FROM mcptasks.line WHERE namespace_key = _namespace_key AND not_before IS NULL
                UNION ALL
                SELECT (SELECT min(tool_hash) FROM mcptasks.line WHERE namespace_key = _namespace_key AND not_before IS NULL AND tool_hash > hash)
                FROM tools WHERE hash IS NOT NULL)
            SELECT hash FROM tools WHERE hash IS NOT NULL);
    ELSE
        _hashes := ARRAY(SELECT hashtextextended(tool, 0) FROM unnest(_tools) tool);
    END IF;
    _active := ARRAY(SELECT n FROM generate_subscripts(_hashes, 1) n WHERE (
        SELECT true FROM mcptasks.line WHERE namespace_key = _namespace_key AND tool_hash = _hashes[n] AND not_before IS NULL LIMIT 1));
    _turn := coalesce((SELECT owner_key FROM mcptasks.turns WHERE namespace_key = _namespace_key AND tool_hash = 0), _nobody);
    FOREACH _tool IN ARRAY _active LOOP
        CONTINUE WHEN _max_held[_tool] IS NULL;
        _tool_turns[_tool] := coalesce(
            (SELECT owner_key FROM mcptasks.turns WHERE namespace_key = _namespace_key AND tool_hash = _hashes[_tool]), _nobody);
        _taken := ARRAY( -- in one statement, as a claim moves a task from the second part to the first
            SELECT * FROM mcptasks.holders(_namespace_key, _tools[_tool])
            UNION ALL
            SELECT owner_key FROM mcptasks.line WHERE namespace_key = _namespace_key AND tool_hash = _hashes[_tool] AND offer_id IS NOT NULL);
        _taken_by := _taken_by || _taken;
        _taken_tools := _taken_tools || array_fill(_tool, ARRAY[cardinality(_taken)]);
    END LOOP;
    -- Each tool puts a task forward, by its own turns if it has a limit. The worker
    -- goes to the one whose owner is next, and of those to the oldest.
    WHILE cardinality(_offers) < _free LOOP
        _best_tool := NULL;
        FOREACH _tool IN ARRAY _active LOOP
            _taken := NULL;
            IF _max_held[_tool] IS NOT NULL THEN
                _taken := ARRAY(SELECT owner FROM unnest(_taken_tools, _taken_by) p (tool, owner) WHERE tool = _tool);
            END IF;
            IF cardinality(_taken) >= _max_held[_tool] THEN
                _crowded := true;
                _active := array_remove(_active, _tool);
                CONTINUE;
            END IF;
            _next := mcptasks.next_in_line(_namespace_key, _hashes[_tool], coalesce(_tool_turns[_tool], _turn), _taken, _max_owned[_tool]);
            _crowded := _crowded OR _next._crowded IS TRUE;
            IF _next._row IS NULL THEN
                _active := array_remove(_active, _tool);
                CONTINUE;
            ELSIF _best_tool IS NOT NULL THEN
                CONTINUE WHEN (_best._owner_key <= _turn, _best._owner_key, _best._created_at, _best._id COLLATE "C")
                    < (_next._owner_key <= _turn, _next._owner_key, _next._created_at, _next._id COLLATE "C");
            END IF;
            _best := _next;
            _best_tool := _tool;
        END LOOP;
        EXIT WHEN _best_tool IS NULL;
        -- The offer is a copy of the task's job, unless somebody has deleted that.
        SELECT args, metadata - 'cancel_attempted_at' AS metadata INTO _job FROM mcptasks.river_job WHERE id = _best._job_id;
        INSERT INTO mcptasks.river_job (kind, queue, args, max_attempts, metadata)
        VALUES ('mcptasks_run', _queue, coalesce(_job.args, jsonb_build_object('id', _best._id)), 1, coalesce(_job.metadata, '{}'))
        RETURNING id INTO _offer_id;
        UPDATE mcptasks.line SET offer_id = _offer_id, not_before = now() + _lease WHERE ctid = _best._row;
        _offers := _offers || _offer_id;
        _turn := _best._owner_key;
        IF _max_held[_best_tool] IS NOT NULL THEN
            _tool_turns[_best_tool] := _turn;
            _taken_tools := _taken_tools || _best_tool;
            _taken_by := _taken_by || _turn;
        END IF;
    END LOOP;
    IF cardinality(_offers) > 0 THEN
        INSERT INTO mcptasks.turns
        SELECT 0, _namespace_key, _turn
        UNION ALL
        SELECT _hashes[n], _namespace_key, _tool_turns[n] FROM generate_subscripts(_hashes, 1) n WHERE _tool_turns[n] IS NOT NULL
        ON CONFLICT (namespace_key, tool_hash) DO UPDATE SET owner_key = excluded.owner_key;
    END IF;
    _pause := (SELECT extract(epoch FROM not_before) - extract(epoch FROM clock_timestamp()) FROM mcptasks.line
        WHERE namespace_key = _namespace_key AND not_before IS NOT NULL ORDER BY not_before LIMIT 1);
    COMMIT;
END $$;
CREATE PROCEDURE mcptasks.purge_tasks(IN _limit bigint, OUT _purged bigint)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _namespace_key uuid := '00000000-0000-0000-0000-000000000000';
BEGIN
    LOOP
        CALL mcptasks.begin_write();
        SET LOCAL synchronous_commit = off; -- whatever a crash undoes is done again
        SELECT namespace_key INTO _namespace_key FROM mcptasks.vacancies
        WHERE namespace_key > _namespace_key ORDER BY namespace_key LIMIT 1;
        EXIT WHEN NOT FOUND;
        PERFORM mcptasks.settle_usage(_namespace_key);
        COMMIT;
    END LOOP;
    DELETE FROM mcptasks.tasks WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM mcptasks.tasks WHERE phase = 'ended' AND due_at <= now()
        ORDER BY due_at LIMIT _limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS _purged = ROW_COUNT;
    PERFORM mcptasks.sum_changes();
    COMMIT;
END $$;
CREATE FUNCTION mcptasks.put_back(_rows tid[], _not_before timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF cardinality(_rows) > 0 THEN
        DELETE FROM mcptasks.river_job WHERE id = ANY (ARRAY(SELECT offer_id FROM mcptasks.line WHERE ctid = ANY (_rows)));
        UPDATE mcptasks.line SET not_before = _not_before, offer_id = NULL WHERE ctid = ANY (_rows);
    END IF;
END $$;
CREATE PROCEDURE mcptasks.renew_leases(IN _namespace text, IN _ids text[], IN _epochs bigint[], IN _lease interval, OUT _places bigint[], OUT _versions bigint[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    _part record;
    _done record;
BEGIN
    FOR _part IN
        SELECT array_agg(id) AS ids, jsonb_object_agg(epoch || ' ' || id, place) AS places
        FROM unnest(_ids, _epochs) WITH ORDINALITY held (id, epoch, place) GROUP BY place / 500
    LOOP
        SET LOCAL synchronous_commit = off; -- the last commit flushes for all
        COMMIT;
        CALL mcptasks.begin_write();
        WITH touched AS (
            UPDATE mcptasks.leases SET due_at = CASE WHEN _part.places ? (epoch || ' ' || id) THEN clock_timestamp() + _lease ELSE due_at END
            WHERE id = ANY (_part.ids) AND namespace = _namespace
            RETURNING (_part.places -> (epoch || ' ' || id))::bigint AS place, id
        )
        SELECT array_agg(place) AS places,
            array_agg((SELECT version FROM mcptasks.tasks WHERE id = touched.id AND namespace = _namespace)) AS versions
        INTO _done FROM touched WHERE place IS NOT NULL;
        _places := _places || _done.places;
        _versions := _versions || _done.versions;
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
CREATE FUNCTION mcptasks.size(_journal_bytes bigint, _message text, _state bytea, _outcome bytea) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT 500 + _journal_bytes + octet_length(_message) + coalesce(octet_length(_state), 0) + coalesce(octet_length(_outcome), 0)
$$;
CREATE FUNCTION mcptasks.stage(_phase text, _status text, _mark text, _tool_error boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE
        WHEN _phase <> 'ended' THEN CASE
            WHEN _mark <> '' THEN _mark
            WHEN _status = 'input_required' THEN 'waiting'
            WHEN _phase = 'held' THEN 'running'
            ELSE _phase END
        WHEN _status = 'cancelled' THEN 'cancelled'
        WHEN _status <> 'completed' THEN 'failed'
        WHEN _tool_error THEN 'tool_error'
        ELSE 'succeeded' END
$$;
CREATE FUNCTION mcptasks.sum_changes() RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'on'
    AS $$
DECLARE
    _emptied uuid[];
BEGIN
    IF NOT EXISTS (SELECT FROM mcptasks.changes) OR NOT pg_try_advisory_xact_lock(hashtextextended('mcptasks.changes', 0)) THEN
        RETURN;
    END IF;
    WITH gone AS (
        DELETE FROM mcptasks.changes RETURNING *
    ), stages AS (
        INSERT INTO mcptasks.stage_sums AS s
        SELECT sum(tasks), hashtextextended(tool, 0), namespace_key, tool, stage FROM gone GROUP BY 3, 4, 5 HAVING sum(tasks) <> 0
        ON CONFLICT (namespace_key, tool_hash, stage) DO UPDATE SET tasks = s.tasks + excluded.tasks
    ), endings AS (
        INSERT INTO mcptasks.ending_sums AS s
        SELECT sum(tasks), hashtextextended(tool, 0), minute, namespace_key, tool, stage FROM gone
        WHERE minute > now() - interval '25 hours' GROUP BY 3, 4, 5, 6
        ON CONFLICT (minute, namespace_key, tool_hash, stage) DO UPDATE SET tasks = s.tasks + excluded.tasks
    ), bytes AS (
        INSERT INTO mcptasks.byte_sums AS s SELECT owner_key, sum(bytes) FROM gone GROUP BY 1
        ON CONFLICT (owner_key) DO UPDATE SET bytes = s.bytes + excluded.bytes RETURNING *
    )
    SELECT array_agg(owner_key) INTO _emptied FROM bytes b WHERE b.bytes = 0;
    DELETE FROM mcptasks.stage_sums WHERE tasks = 0;
    SET LOCAL enable_seqscan = off;
    DELETE FROM mcptasks.byte_sums WHERE owner_key = ANY (_emptied);
    DELETE FROM mcptasks.ending_sums WHERE minute <= now() - interval '25 hours';
END $$;
CREATE FUNCTION mcptasks.tally() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO mcptasks.changes
        SELECT count(*), sum(mcptasks.size(journal_bytes - untallied_bytes, message, state, outcome)), mcptasks.ending(phase, updated_at),
            namespace_key, coalesce(owner_key, namespace_key), tool, mcptasks.stage(phase, status, stage_mark, tool_error)
        FROM added GROUP BY 3, 4, 5, 6, 7;
    ELSIF TG_OP = 'DELETE' THEN -- an ending still counts
        INSERT INTO mcptasks.changes
        SELECT -count(*), -sum(mcptasks.size(journal_bytes - untallied_bytes, message, state, outcome)), NULL,
            namespace_key, coalesce(owner_key, namespace_key), tool, mcptasks.stage(phase, status, stage_mark, tool_error)
        FROM removed GROUP BY 4, 5, 6, 7;
    ELSE
        INSERT INTO mcptasks.changes
        SELECT sum(sign), sum(sign * bytes), mcptasks.ending(phase, updated_at),
            namespace_key, coalesce(owner_key, namespace_key), tool, mcptasks.stage(phase, status, stage_mark, tool_error)
        FROM (
            SELECT 1 AS sign, mcptasks.size(journal_bytes - untallied_bytes, message, state, outcome) AS bytes,
                namespace_key, owner_key, tool, phase, status, stage_mark, tool_error, updated_at FROM added
            UNION ALL
            SELECT -1, mcptasks.size(journal_bytes - untallied_bytes, message, state, outcome),
                namespace_key, owner_key, tool, phase, status, stage_mark, tool_error, updated_at FROM removed) t
        GROUP BY 3, 4, 5, 6, 7 HAVING sum(sign) <> 0 OR sum(sign * bytes) <> 0;
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION mcptasks.unmark() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NEW.wake_at := NULL;
    NEW.stage_mark := '';
    NEW.untallied_bytes := 0;
    NEW.tool_error := mcptasks.is_tool_error(NEW.phase, NEW.state);
    IF NEW.journal_length = 0 THEN
        NEW.journal_bytes := 0;
    END IF;
    RETURN NEW;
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
CREATE PROCEDURE mcptasks.update_tasks(IN _namespace text, IN _namespace_key uuid, IN _channel text, IN _tool text, IN _max_held bigint, IN _max_owned bigint, IN _ids text[], IN _read_versions bigint[], IN _read_held boolean[], IN _read_due_ats timestamp with time zone[], IN _updated_ats timestamp with time zone[], IN _due_ats timestamp with time zone[], IN _clear_journal boolean[], IN _keep_state boolean[], IN _states bytea[], IN _keep_outcome boolean[], IN _outcomes bytea[], IN _phases text[], IN _epochs bigint[], IN _statuses text[], IN _messages text[], IN _progresses double precision[], IN _totals double precision[], IN _retentions bigint[], IN _stages text[], IN _wake_ats timestamp with time zone[], IN _keys text[], IN _calls text[], IN _oweds boolean[], IN _appended bigint[], IN _appended_bytes bigint[], IN _entry_tasks bigint[], IN _entry_numbers bigint[], IN _entries bytea[], OUT _written integer[], OUT _held bigint[], OUT _owned bigint[], OUT _now timestamp with time zone)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _task    record;
    _tasks   tid[];     -- these three go by place in the arrays
    _leases  tid[];
    _lengths integer[];
    _holders uuid[];
    _usage   bigint;
    _stay    integer[]; -- places of the tasks that keep their lease,
    _gain    integer[]; -- and of those that get one
    _lost    tid[];
    _cleared text[];
    _ignored text;
BEGIN
    CALL mcptasks.begin_write();
    _written := '{}';
    IF _tool IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(_channel || _tool, 0));
        _holders := ARRAY(SELECT * FROM mcptasks.holders(_namespace_key, _tool));
        _held := array_fill(NULL::bigint, ARRAY[cardinality(_ids)]);
        _owned := _held;
    END IF;
    FOR _task IN
        SELECT n, t.ctid AS row, t.owner_key, t.journal_length, (
            SELECT ctid FROM mcptasks.leases
            WHERE _read_held[n] AND id = _ids[n] AND namespace = _namespace AND due_at IS NOT DISTINCT FROM _read_due_ats[n]
            FOR UPDATE SKIP LOCKED) AS lease
        FROM generate_subscripts(_ids, 1) n, LATERAL (
            SELECT ctid, owner_key, journal_length FROM mcptasks.tasks
            WHERE id = _ids[n] AND namespace = _namespace AND version = _read_versions[n] FOR NO KEY UPDATE SKIP LOCKED) t
    LOOP
        CONTINUE WHEN _read_held[_task.n] AND _task.lease IS NULL;
        IF _tool IS NOT NULL THEN
            _usage := cardinality(array_positions(_holders, _task.owner_key));
            IF cardinality(_holders) >= _max_held OR _task.owner_key IS NOT NULL AND _usage >= _max_owned THEN
                _held[_task.n] := cardinality(_holders);
                _owned[_task.n] := _usage;
                CONTINUE;
            END IF;
            _holders := _holders || _task.owner_key;
        END IF;
        _written := _written || _task.n;
        _tasks[_task.n] := _task.row;
        _lengths[_task.n] := CASE WHEN _clear_journal[_task.n] THEN 0 ELSE _task.journal_length END;
        IF _lengths[_task.n] < _task.journal_length THEN
            _cleared := _cleared || _ids[_task.n];
        END IF;
        IF _phases[_task.n] = 'held' AND _read_held[_task.n] THEN
            _stay := _stay || _task.n;
            _leases[_task.n] := _task.lease;
        ELSIF _phases[_task.n] = 'held' THEN
            _gain := _gain || _task.n;
        ELSIF _read_held[_task.n] THEN
            _lost := _lost || _task.lease;
        END IF;
    END LOOP;
    -- Rows are joined by ctid, for which no statistics can suggest a scan.
    UPDATE mcptasks.tasks t SET
        version = version + 1, marked_version = version + 1, phase = _phases[n], epoch = _epochs[n],
        status = _statuses[n], message = _messages[n], progress = _progresses[n], total = _totals[n],
        updated_at = _updated_ats[n], due_at = CASE WHEN _phases[n] <> 'held' THEN _due_ats[n] END, retention_ns = _retentions[n],
        state = CASE WHEN _keep_state[n] THEN state ELSE _states[n] END,
        outcome = CASE WHEN _keep_outcome[n] THEN outcome ELSE _outcomes[n] END,
        tool_error = mcptasks.is_tool_error(_phases[n], CASE WHEN _keep_state[n] THEN state ELSE _states[n] END),
        stage_mark = _stages[n], wake_at = _wake_ats[n], join_key = _keys[n], join_call = _calls[n], owed = _oweds[n],
        journal_length = _lengths[n] + _appended[n],
        journal_bytes = CASE WHEN _clear_journal[n] THEN 0 ELSE journal_bytes END + _appended_bytes[n], untallied_bytes = 0
    FROM unnest(_written) n WHERE t.ctid = _tasks[n];
    IF _stay IS NOT NULL THEN
        UPDATE mcptasks.leases l SET due_at = _due_ats[n], epoch = _epochs[n], version = _read_versions[n] + 1
        FROM unnest(_stay) n WHERE l.ctid = _leases[n];
    END IF;
    IF _gain IS NOT NULL THEN
        INSERT INTO mcptasks.leases SELECT _due_ats[n], _epochs[n], _read_versions[n] + 1, _ids[n], _namespace FROM unnest(_gain) n;
    END IF;
    IF _lost IS NOT NULL THEN
        DELETE FROM mcptasks.leases WHERE ctid = ANY (_lost);
    END IF;
    IF _cleared IS NOT NULL THEN
        DELETE FROM mcptasks.journal WHERE id = ANY (_cleared) AND namespace = _namespace;
    END IF;
    IF cardinality(_entries) > 0 THEN
        INSERT INTO mcptasks.journal SELECT _lengths[n] + number, _ids[n], _namespace, entry
        FROM unnest(_entry_tasks, _entry_numbers, _entries) e (n, number, entry) WHERE _lengths[n] IS NOT NULL;
    END IF;
    IF cardinality(_written) = 0 THEN
        ROLLBACK; -- a commit of row locks alone would wait for the disk
    ELSIF mcptasks.may_commit() THEN
        COMMIT;
    END IF;
    FOR n IN 1..cardinality(_written) LOOP
        _ignored := pg_notify(_channel,
            concat_ws(' ', _phases[_written[n]], _epochs[_written[n]], _read_versions[_written[n]] + 1, _ids[_written[n]]));
    END LOOP;
    _now := clock_timestamp();
END $$;
CREATE PROCEDURE mcptasks.withdraw_offers(IN _namespace_key uuid, IN _queue text, IN _channel text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _rows tid[];
BEGIN
    CALL mcptasks.begin_offers(_namespace_key);
    _rows := ARRAY(
        SELECT ctid FROM mcptasks.line WHERE namespace_key = _namespace_key AND offer_id IS NOT NULL
            AND (SELECT queue FROM mcptasks.river_job WHERE id = offer_id) = _queue
        FOR UPDATE SKIP LOCKED);
    PERFORM mcptasks.put_back(_rows, NULL);
    DELETE FROM mcptasks.river_queue WHERE name = _queue;
    COMMIT;
    IF cardinality(_rows) > 0 THEN
        PERFORM pg_notify(_channel, '');
    END IF;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE marks.byte_sums (
    owner_key uuid NOT NULL,
    bytes bigint NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE marks.changes (
    tasks bigint NOT NULL,
    bytes bigint NOT NULL,
    minute timestamp with time zone,
    namespace_key uuid NOT NULL,
    owner_key uuid NOT NULL,
    tool text NOT NULL,
    stage text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY marks.changes REPLICA IDENTITY FULL;
CREATE TABLE marks.ending_sums (
    tasks bigint NOT NULL,
    tool_hash bigint NOT NULL,
    minute timestamp with time zone NOT NULL,
    namespace_key uuid NOT NULL,
    tool text NOT NULL,
    stage text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE marks.journal (
    "position" integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    entry bytea
);
CREATE TABLE marks.leases (
    due_at timestamp with time zone,
    epoch bigint NOT NULL,
    version bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='45');
CREATE TABLE marks.line (
    created_at timestamp with time zone NOT NULL,
    not_before timestamp with time zone,
    offer_id bigint,
    job_id bigint,
    tool_hash bigint NOT NULL,
    namespace_key uuid NOT NULL,
    owner_key uuid NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01');
CREATE TABLE marks.mcptasks_additions (
    version integer NOT NULL,
    oldest_reader integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE marks.mcptasks_migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE marks.river_job (
    id bigint NOT NULL,
    state marks.river_job_state DEFAULT 'available'::marks.river_job_state NOT NULL,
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
    CONSTRAINT finalized_or_finalized_at_null CHECK ((((finalized_at IS NULL) AND (state <> ALL (ARRAY['cancelled'::marks.river_job_state, 'completed'::marks.river_job_state, 'discarded'::marks.river_job_state]))) OR ((finalized_at IS NOT NULL) AND (state = ANY (ARRAY['cancelled'::marks.river_job_state, 'completed'::marks.river_job_state, 'discarded'::marks.river_job_state]))))),
    CONSTRAINT kind_length CHECK (((char_length(kind) > 0) AND (char_length(kind) < 128))),
    CONSTRAINT max_attempts_is_positive CHECK ((max_attempts > 0)),
    CONSTRAINT priority_in_range CHECK (((priority >= 1) AND (priority <= 4))),
    CONSTRAINT queue_length CHECK (((char_length(queue) > 0) AND (char_length(queue) < 128)))
);
CREATE SEQUENCE marks.river_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE marks.river_job_id_seq OWNED BY marks.river_job.id;
CREATE UNLOGGED TABLE marks.river_leader (
    elected_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leader_id text NOT NULL,
    name text DEFAULT 'default'::text NOT NULL,
    CONSTRAINT leader_id_length CHECK (((char_length(leader_id) > 0) AND (char_length(leader_id) < 128))),
    CONSTRAINT name_length CHECK ((name = 'default'::text))
);
CREATE TABLE marks.river_migration (
    line text NOT NULL,
    version bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT line_length CHECK (((char_length(line) > 0) AND (char_length(line) < 128))),
    CONSTRAINT version_gte_1 CHECK ((version >= 1))
);
CREATE TABLE marks.river_notification (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (((length(topic) > 0) AND (length(topic) < 128)))
);
CREATE SEQUENCE marks.river_notification_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE marks.river_notification_id_seq OWNED BY marks.river_notification.id;
CREATE TABLE marks.river_queue (
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    paused_at timestamp with time zone,
    updated_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);
CREATE TABLE marks.stage_sums (
    tasks bigint NOT NULL,
    tool_hash bigint NOT NULL,
    namespace_key uuid NOT NULL,
    tool text NOT NULL,
    stage text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='50');
CREATE TABLE marks.tasks (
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
    wake_at timestamp with time zone,
    marked_version bigint,
    journal_bytes bigint DEFAULT 0 NOT NULL,
    untallied_bytes bigint DEFAULT 0 NOT NULL,
    tool_error boolean DEFAULT false NOT NULL,
    owed boolean DEFAULT false NOT NULL,
    stage_mark text DEFAULT ''::text NOT NULL,
    join_key text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    join_call text DEFAULT ''::text NOT NULL,
    CONSTRAINT tasks_phase_check CHECK ((phase = ANY (ARRAY['queued'::text, 'held'::text, 'open'::text, 'ended'::text])))
)
WITH (fillfactor='90', autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE marks.turns (
    tool_hash bigint NOT NULL,
    namespace_key uuid NOT NULL,
    owner_key uuid NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE marks.usage (
    key uuid NOT NULL,
    tasks bigint NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE marks.vacancies (
    namespace_key uuid NOT NULL,
    serial bigint NOT NULL,
    owner_key uuid
);
ALTER TABLE marks.vacancies ALTER COLUMN serial ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME marks.vacancies_serial_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE mcptasks.byte_sums (
    owner_key uuid NOT NULL,
    bytes bigint NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE mcptasks.changes (
    tasks bigint NOT NULL,
    bytes bigint NOT NULL,
    minute timestamp with time zone,
    namespace_key uuid NOT NULL,
    owner_key uuid NOT NULL,
    tool text NOT NULL,
    stage text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY mcptasks.changes REPLICA IDENTITY FULL;
CREATE TABLE mcptasks.ending_sums (
    tasks bigint NOT NULL,
    tool_hash bigint NOT NULL,
    minute timestamp with time zone NOT NULL,
    namespace_key uuid NOT NULL,
    tool text NOT NULL,
    stage text NOT NULL COLLATE pg_catalog."C"
);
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
CREATE TABLE mcptasks.line (
    created_at timestamp with time zone NOT NULL,
    not_before timestamp with time zone,
    offer_id bigint,
    job_id bigint,
    tool_hash bigint NOT NULL,
    namespace_key uuid NOT NULL,
    owner_key uuid NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01');
CREATE TABLE mcptasks.mcptasks_additions (
    version integer NOT NULL,
    oldest_reader integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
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
CREATE TABLE mcptasks.stage_sums (
    tasks bigint NOT NULL,
    tool_hash bigint NOT NULL,
    namespace_key uuid NOT NULL,
    tool text NOT NULL,
    stage text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='50');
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
    wake_at timestamp with time zone,
    marked_version bigint,
    journal_bytes bigint DEFAULT 0 NOT NULL,
    untallied_bytes bigint DEFAULT 0 NOT NULL,
    tool_error boolean DEFAULT false NOT NULL,
    owed boolean DEFAULT false NOT NULL,
    stage_mark text DEFAULT ''::text NOT NULL,
    join_key text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    join_call text DEFAULT ''::text NOT NULL,
    CONSTRAINT tasks_phase_check CHECK ((phase = ANY (ARRAY['queued'::text, 'held'::text, 'open'::text, 'ended'::text])))
)
WITH (fillfactor='90', autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE mcptasks.turns (
    tool_hash bigint NOT NULL,
    namespace_key uuid NOT NULL,
    owner_key uuid NOT NULL
)
WITH (fillfactor='20');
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
ALTER TABLE ONLY marks.river_job ALTER COLUMN id SET DEFAULT nextval('marks.river_job_id_seq'::regclass);
ALTER TABLE ONLY marks.river_notification ALTER COLUMN id SET DEFAULT nextval('marks.river_notification_id_seq'::regclass);
ALTER TABLE ONLY mcptasks.river_job ALTER COLUMN id SET DEFAULT nextval('mcptasks.river_job_id_seq'::regclass);
ALTER TABLE ONLY mcptasks.river_notification ALTER COLUMN id SET DEFAULT nextval('mcptasks.river_notification_id_seq'::regclass);
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1115, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'parked', 'running');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1148, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'owed', 'running');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1148, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'owed', 'running');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1505, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'owed', 'waiting');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1115, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'parked', 'running');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1484, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'parked', 'waiting');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (0, 82, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'owed', 'waiting');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (0, 82, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'parked', 'waiting');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1294, '2026-12-26 13:13:00+00', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'owed', 'cancelled');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1587, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'owed', 'waiting');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (0, 58, '2026-12-26 13:13:00+00', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'owed', 'cancelled');
INSERT INTO marks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1111, NULL, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'limited', 'queued');
INSERT INTO marks.journal ("position", id, namespace, entry) VALUES (1, 'ca4b982c-4ef8-44ac-9091-877c02a4ef0d', '', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a227061726b6564222c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a343533393a6e7863646377222c226174223a22323032362d31322d32365431333a31333a30322e3332303938383832375a227d7d7d');
INSERT INTO marks.journal ("position", id, namespace, entry) VALUES (1, 'ea14b335-93cb-4648-a3f8-23d93476e0e9', '', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a226f776564222c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226f6e456e64223a747275652c226669727374223a7b2270726f63657373223a22766d3a343533393a6e7863646377222c226174223a22323032362d31322d32365431333a31333a30322e3335343233363039315a227d7d7d');
INSERT INTO marks.journal ("position", id, namespace, entry) VALUES (2, 'ea14b335-93cb-4648-a3f8-23d93476e0e9', '', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3335393834353234325a222c226174223a22323032362d31322d32365431333a31333a30322e333539383632325a227d7d');
INSERT INTO marks.journal ("position", id, namespace, entry) VALUES (2, 'ca4b982c-4ef8-44ac-9091-877c02a4ef0d', '', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3335323037353930355a222c226174223a22323032362d31322d32365431333a31333a30322e3335323039383637395a227d7d');
INSERT INTO marks.journal ("position", id, namespace, entry) VALUES (3, 'ea14b335-93cb-4648-a3f8-23d93476e0e9', '', '\x7b2277616974223a7b226964223a2262335165397874416256346c2d48434331222c226b696e64223a227369676e616c222c226e616d65223a226275696c74222c22626567616e223a22323032362d31322d32365431333a31333a30322e3338373039373830365a227d7d');
INSERT INTO marks.journal ("position", id, namespace, entry) VALUES (3, 'ca4b982c-4ef8-44ac-9091-877c02a4ef0d', '', '\x7b2277616974223a7b226964223a2262335165397874416256346c2d48434331222c226b696e64223a227369676e616c222c226e616d65223a226275696c74222c22626567616e223a22323032362d31322d32365431333a31333a30322e3339343432323339355a227d7d');
INSERT INTO marks.journal ("position", id, namespace, entry) VALUES (1, '5a779c9c-8d33-4b99-a700-30f5d2b617de', '', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a226c696d69746564222c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO marks.line (created_at, not_before, offer_id, job_id, tool_hash, namespace_key, owner_key, id) VALUES ('2026-12-26 13:13:02.338272+00', '2200-01-01 00:00:00.000001+00', NULL, 2, -3266393113817228270, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'ca4b982c-4ef8-44ac-9091-877c02a4ef0d');
INSERT INTO marks.line (created_at, not_before, offer_id, job_id, tool_hash, namespace_key, owner_key, id) VALUES ('2026-12-26 13:13:02.490069+00', NULL, NULL, 3, 3099954022812888534, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', '5a779c9c-8d33-4b99-a700-30f5d2b617de');
INSERT INTO marks.mcptasks_additions (version, oldest_reader, applied_at) VALUES (2, 1, '2026-12-26 13:13:02.26142+00');
INSERT INTO marks.mcptasks_additions (version, oldest_reader, applied_at) VALUES (3, 1, '2026-12-26 13:13:02.271487+00');
INSERT INTO marks.mcptasks_migrations (version, applied_at) VALUES (1, '2026-12-26 13:13:02.235064+00');
INSERT INTO marks.river_job (id, state, attempt, max_attempts, attempted_at, created_at, finalized_at, scheduled_at, priority, args, attempted_by, errors, kind, metadata, queue, tags, unique_key, unique_states) VALUES (2, 'available', 0, 25, NULL, '2026-12-26 13:13:02.417814+00', NULL, '2026-12-26 13:13:02.417814+00', 1, '{"id": "ca4b982c-4ef8-44ac-9091-877c02a4ef0d"}', NULL, NULL, 'mcptasks_run', '{"snoozes": 0}', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '{}', NULL, NULL);
INSERT INTO marks.river_job (id, state, attempt, max_attempts, attempted_at, created_at, finalized_at, scheduled_at, priority, args, attempted_by, errors, kind, metadata, queue, tags, unique_key, unique_states) VALUES (3, 'available', 0, 25, NULL, '2026-12-26 13:13:02.48494+00', NULL, '2026-12-26 13:13:02.48494+00', 1, '{"id": "5a779c9c-8d33-4b99-a700-30f5d2b617de"}', NULL, NULL, 'mcptasks_run', '{"snoozes": 0}', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '{}', NULL, NULL);
INSERT INTO marks.river_migration (line, version, created_at) VALUES ('main', 1, '2026-12-26 13:13:02.118949+00');
INSERT INTO marks.river_migration (line, version, created_at) VALUES ('main', 2, '2026-12-26 13:13:02.132736+00');
INSERT INTO marks.river_migration (line, version, created_at) VALUES ('main', 3, '2026-12-26 13:13:02.161297+00');
INSERT INTO marks.river_migration (line, version, created_at) VALUES ('main', 4, '2026-12-26 13:13:02.168653+00');
INSERT INTO marks.river_migration (line, version, created_at) VALUES ('main', 5, '2026-12-26 13:13:02.179626+00');
INSERT INTO marks.river_migration (line, version, created_at) VALUES ('main', 6, '2026-12-26 13:13:02.204088+00');
INSERT INTO marks.river_migration (line, version, created_at) VALUES ('main', 7, '2026-12-26 13:13:02.215759+00');
INSERT INTO marks.river_migration (line, version, created_at) VALUES ('main', 8, '2026-12-26 13:13:02.231915+00');
INSERT INTO marks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.338272+00', '2026-12-26 13:13:02.404608+00', NULL, 2, 4, 9223372036854775807, 0, 0, 2, 3, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'ca4b982c-4ef8-44ac-9091-877c02a4ef0d', '', 'user:ann', 'parked', 'queued', 'working', '', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c226861735374657073223a747275652c226d61726b73223a7b227374616765223a2277616974696e67222c2277616b654174223a22323230302d30312d30315430303a30303a30302e3030303030315a227d2c2273696e6365223a22323032362d31322d32365431333a31333a30322e3430343630385a222c22617474656d707473223a312c22686f6c646572223a22766d3a343533393a6e7863646377222c226c656674223a227061726b6564222c22646f696e67223a5b7b226b696e64223a227369676e616c222c226e616d65223a226275696c74222c22626567616e223a22323032362d31322d32365431333a31333a30322e3339343432323339355a227d5d2c226a6f75726e616c4279746573223a3530347d', NULL, '2200-01-01 00:00:00.000001+00', 4, 739, 0, false, false, 'waiting', 'OFRVzDjcPInQRDCXnRyIGPp7IpTAYQ46oqbq6mAl0dU', '');
INSERT INTO marks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.355894+00', '2026-12-26 13:13:02.43122+00', NULL, 3, 7, 9223372036854775807, 0, 0, NULL, 3, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', 'ea14b335-93cb-4648-a3f8-23d93476e0e9', '', 'user:ann', 'owed', 'ended', 'cancelled', 'cancelled by the server', '\x7b226d61726b73223a7b2277616b654174223a22323032362d31322d32365431333a31333a30322e3732353133375a222c226f776564223a747275657d2c2264656274223a7b227472696573223a317d7d', NULL, '2026-12-26 13:13:02.725137+00', 7, 748, 0, false, true, '', '', '');
INSERT INTO marks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.490069+00', '2026-12-26 13:13:02.490069+00', NULL, 1, 1, 9223372036854775807, 0, 0, 3, 1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'c81edfca-05e7-cc33-03af-e8c369399686', '5a779c9c-8d33-4b99-a700-30f5d2b617de', '', 'user:ann', 'limited', 'queued', 'working', 'queued: waiting for a place, since this tool runs at most 1 at once, and 1 at once for one owner', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c22636f7665726564223a22222c226a6f75726e616c4279746573223a3237357d', NULL, NULL, 1, 435, 0, false, false, '', '', '');
INSERT INTO marks.usage (key, tasks) VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 3);
INSERT INTO marks.usage (key, tasks) VALUES ('c81edfca-05e7-cc33-03af-e8c369399686', 3);
INSERT INTO marks.vacancies (namespace_key, serial, owner_key) OVERRIDING SYSTEM VALUE VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 1, 'c81edfca-05e7-cc33-03af-e8c369399686');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1046, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'queued', 'queued');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1158, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'open', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1160, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'asking', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1162, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'completed', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1164, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'tool_error', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1161, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'working', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 570, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'ordinary', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1160, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'failed', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1303, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'open', 'open');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1158, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'open', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1163, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'cancelled', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1160, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'asking', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 848, '2026-12-26 13:13:00+00', 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'completed', 'succeeded');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1162, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'completed', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1312, '2026-12-26 13:13:00+00', 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'tool_error', 'tool_error');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1164, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'tool_error', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1700, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'asking', 'waiting');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1264, '2026-12-26 13:13:00+00', 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'failed', 'failed');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1160, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'failed', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1700, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'asking', 'waiting');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1618, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'asking', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1921, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'asking', 'waiting');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1618, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'asking', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (-1, -1163, NULL, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'cancelled', 'running');
INSERT INTO mcptasks.changes (tasks, bytes, minute, namespace_key, owner_key, tool, stage) VALUES (1, 1203, '2026-12-26 13:13:00+00', 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'cancelled', 'cancelled');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'd105c2fe-f997-4f1e-842d-03f6c298e4b2', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a22717565756564222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'be4364f8-edf5-4072-8117-a4b57011dddb', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a226f70656e222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a343533393a69636b64786c222c226174223a22323032362d31322d32365431333a31333a30312e3939383837323030365a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '3ef3a6e5-1e40-47db-b71f-179d15b8d2e6', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a2261736b696e67222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a343533393a69636b64786c222c226174223a22323032362d31322d32365431333a31333a30322e3032373336333737385a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'be4364f8-edf5-4072-8117-a4b57011dddb', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3032363835323936355a222c226174223a22323032362d31322d32365431333a31333a30322e3032363836383133315a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'f19db62b-7698-4f12-a58c-7e05c7e76d6d', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a22746f6f6c5f6572726f72222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a343533393a69636b64786c222c226174223a22323032362d31322d32365431333a31333a30322e3033333230313731395a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, '3ef3a6e5-1e40-47db-b71f-179d15b8d2e6', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3032393939343836335a222c226174223a22323032362d31322d32365431333a31333a30322e30333030313032335a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '6aa95e98-b927-4b14-8a70-27a8607efa4a', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a22776f726b696e67222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a343533393a69636b64786c222c226174223a22323032362d31322d32365431333a31333a30322e3033363538393635315a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'f19db62b-7698-4f12-a58c-7e05c7e76d6d', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3033353930373230395a222c226174223a22323032362d31322d32365431333a31333a30322e3033353931383234345a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, '6aa95e98-b927-4b14-8a70-27a8607efa4a', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3033393130303431355a222c226174223a22323032362d31322d32365431333a31333a30322e3033393130393338355a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '6bf29966-8680-451f-a068-a1d54b88a6e0', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3034313233393737385a222c226174223a22323032362d31322d32365431333a31333a30322e3034313234383930365a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '7546926e-d1a5-4066-a2bc-74d27de3c7f9', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a226661696c6564222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a343533393a69636b64786c222c226174223a22323032362d31322d32365431333a31333a30322e3034313733323735375a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '9939a41f-d369-41b0-8f96-6d12808eeced', 'sample', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a2263616e63656c6c6564222c22617267756d656e7473223a7b2274657874223a226e61c3af766520277465787427205c5c20f09f9880227d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a2273616d706c65222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a343533393a69636b64786c222c226174223a22323032362d31322d32365431333a31333a30322e3034343734373730335a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, '7546926e-d1a5-4066-a2bc-74d27de3c7f9', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3034343133303036385a222c226174223a22323032362d31322d32365431333a31333a30322e3034343133383936385a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, '9939a41f-d369-41b0-8f96-6d12808eeced', 'sample', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226f6c64206a6f62222c22626567616e223a22323032362d31322d32365431333a31333a30322e3034383734393438325a222c226174223a22323032362d31322d32365431333a31333a30322e3034383736373733325a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'e2662004-4818-4a48-bac5-63097602793a', 'sample', '\x7b22686973746f7279223a5b7b226b696e64223a22617474656d7074222c226e616d65223a22766d3a343533393a69636b64786c222c22626567616e223a22323032362d31322d32365431333a31333a30322e30333133395a222c22656e646564223a22323032362d31322d32365431333a31333a30322e3033373737393632355a227d2c7b226b696e64223a2273746570222c226e616d65223a227375626d6974222c22626567616e223a22323032362d31322d32365431333a31333a30322e3033323630343830335a222c22656e646564223a22323032362d31322d32365431333a31333a30322e3033323631353833335a227d5d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, '3ef3a6e5-1e40-47db-b71f-179d15b8d2e6', 'sample', '\x7b2277616974223a7b226964223a22366c6743416d516b3141695576356e3431222c226b696e64223a227175657374696f6e222c226e616d65223a226669727374222c226b6579223a226669727374222c22626567616e223a22323032362d31322d32365431333a31333a30322e3033383030383938375a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (4, '3ef3a6e5-1e40-47db-b71f-179d15b8d2e6', 'sample', '\x7b227265706c79223a7b226b6579223a226669727374222c22616e73776572223a7b22616374696f6e223a226465636c696e65227d2c226174223a22323032362d31322d32365431333a31333a30322e3037343532383839395a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (5, '3ef3a6e5-1e40-47db-b71f-179d15b8d2e6', 'sample', '\x7b2277616974223a7b226964223a2242434c34736b39776f454668674c4f4531222c226b696e64223a227175657374696f6e222c226e616d65223a227365636f6e64222c226b6579223a227365636f6e64222c22626567616e223a22323032362d31322d32365431333a31333a30322e3037383330373130315a227d7d');
INSERT INTO mcptasks.leases (due_at, epoch, version, id, namespace) VALUES ('2026-12-26 13:13:12.037182+00', 1, 1, '6aa95e98-b927-4b14-8a70-27a8607efa4a', 'sample');
INSERT INTO mcptasks.leases (due_at, epoch, version, id, namespace) VALUES ('2026-12-26 13:13:12.040074+00', 1, 1, '6bf29966-8680-451f-a068-a1d54b88a6e0', 'sample');
INSERT INTO mcptasks.leases (due_at, epoch, version, id, namespace) VALUES ('2026-12-26 13:13:12.028091+00', 1, 5, '3ef3a6e5-1e40-47db-b71f-179d15b8d2e6', 'sample');
INSERT INTO mcptasks.line (created_at, not_before, offer_id, job_id, tool_hash, namespace_key, owner_key, id) VALUES ('2026-12-26 13:13:01.988939+00', NULL, NULL, 1, -5957800656875850766, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'd105c2fe-f997-4f1e-842d-03f6c298e4b2');
INSERT INTO mcptasks.mcptasks_additions (version, oldest_reader, applied_at) VALUES (2, 1, '2026-12-26 13:13:01.869841+00');
INSERT INTO mcptasks.mcptasks_additions (version, oldest_reader, applied_at) VALUES (3, 1, '2026-12-26 13:13:01.88513+00');
INSERT INTO mcptasks.mcptasks_migrations (version, applied_at) VALUES (1, '2026-12-26 13:13:01.831146+00');
INSERT INTO mcptasks.river_job (id, state, attempt, max_attempts, attempted_at, created_at, finalized_at, scheduled_at, priority, args, attempted_by, errors, kind, metadata, queue, tags, unique_key, unique_states) VALUES (1, 'available', 0, 25, NULL, '2026-12-26 13:13:01.983238+00', NULL, '2026-12-26 13:13:01.983238+00', 1, '{"id": "d105c2fe-f997-4f1e-842d-03f6c298e4b2"}', NULL, NULL, 'mcptasks_run', '{"snoozes": 0}', 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', '{}', NULL, NULL);
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 1, '2026-12-26 13:13:01.65082+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 2, '2026-12-26 13:13:01.670669+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 3, '2026-12-26 13:13:01.71871+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 4, '2026-12-26 13:13:01.730933+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 5, '2026-12-26 13:13:01.750957+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 6, '2026-12-26 13:13:01.786173+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 7, '2026-12-26 13:13:01.801401+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 8, '2026-12-26 13:13:01.82756+00');
INSERT INTO mcptasks.river_queue (name, created_at, metadata, paused_at, updated_at) VALUES ('worker_308a9385-b2ce-42cb-892b-cb0d2e5d2d5e', '2026-12-26 13:13:02.000376+00', '{}', NULL, '2026-12-26 13:13:02.000376+00');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:01.988939+00', '2026-12-26 13:13:01.988939+00', NULL, 1, 1, 9223372036854775807, 0, 0, 1, 1, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'd105c2fe-f997-4f1e-842d-03f6c298e4b2', 'sample', 'user:ann', 'queued', 'queued', 'working', '', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c226a6f75726e616c4279746573223a3331397d', NULL, NULL, 1, 479, 0, false, false, '', '', '');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.042309+00', '2026-12-26 13:13:02.049699+00', NULL, 2, 3, 9223372036854775807, 0, 0, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '7546926e-d1a5-4066-a2bc-74d27de3c7f9', 'sample', 'user:ann', 'failed', 'ended', 'failed', 'naïve ''text'' \ 😀, old job', NULL, '\x7b22636f6465223a2d33323630332c226d657373616765223a226e61c3af766520277465787427205c5c20f09f98802c206f6c64206a6f62227d', NULL, 3, 677, 0, false, false, '', '', '');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.045399+00', '2026-12-26 13:13:02.099522+00', NULL, 2, 4, 9223372036854775807, 0, 0, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '9939a41f-d369-41b0-8f96-6d12808eeced', 'sample', 'user:ann', 'cancelled', 'ended', 'cancelled', 'cancelled by the server', NULL, NULL, NULL, 4, 680, 0, false, false, '', '', '');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.020903+00', '2026-12-26 13:13:02.033177+00', NULL, 2, 3, 9223372036854775807, 1, 2, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'be4364f8-edf5-4072-8117-a4b57011dddb', 'sample', 'user:ann', 'open', 'open', 'working', 'halfway', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c226861735374657073223a747275652c2273696e6365223a22323032362d31322d32365431333a31333a30322e3033333137375a222c226a6f75726e616c4279746573223a3434307d', NULL, NULL, 3, 675, 0, false, false, '', '', '');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.037182+00', '2026-12-26 13:13:02.040704+00', NULL, 1, 3, 9223372036854775807, 1, 2, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '6aa95e98-b927-4b14-8a70-27a8607efa4a', 'sample', 'user:ann', 'working', 'held', 'working', 'halfway', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c2273657269616c223a322c226861735374657073223a747275652c22617474656d707473223a312c22686f6c646572223a22766d3a343533393a69636b64786c222c226a6f75726e616c4279746573223a3434337d', NULL, NULL, 3, 678, 157, false, false, '', '', '');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.040074+00', '2026-12-26 13:13:02.043026+00', NULL, 1, 3, 9223372036854775807, 1, 2, NULL, 1, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '6bf29966-8680-451f-a068-a1d54b88a6e0', 'sample', 'user:ann', 'ordinary', 'held', 'working', 'halfway', '\x7b2272756e54696d65223a393232333337323033363835343737353830372c2273657269616c223a322c226861735374657073223a747275652c22617474656d707473223a312c22686f6c646572223a22766d3a343533393a69636b64786c222c226a6f75726e616c4279746573223a3132337d', NULL, NULL, 3, 123, 176, false, false, '', '', '');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.03139+00', '2026-12-26 13:13:02.03437+00', NULL, 2, 3, 9223372036854775807, 0, 0, NULL, 1, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'e2662004-4818-4a48-bac5-63097602793a', 'sample', 'user:ann', 'completed', 'ended', 'completed', '', NULL, '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a226e61c3af766520277465787427205c5c20f09f98802c206f6c64206a6f62227d5d2c2273747275637475726564436f6e74656e74223a7b22726f7773223a337d7d', NULL, 3, 248, 0, false, false, '', '', '');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.033828+00', '2026-12-26 13:13:02.038761+00', NULL, 2, 3, 9223372036854775807, 0, 0, NULL, 2, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', 'f19db62b-7698-4f12-a58c-7e05c7e76d6d', 'sample', 'user:ann', 'tool_error', 'ended', 'completed', 'naïve ''text'' \ 😀, old job', '\x7b22746f6f6c4572726f72223a747275657d', '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a226e61c3af766520277465787427205c5c20f09f98802c206f6c64206a6f62227d5d2c2269734572726f72223a747275657d', NULL, 3, 681, 0, true, false, '', '', '');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, epoch, version, retention_ns, progress, total, job_id, journal_length, namespace_key, owner_key, id, namespace, owner, tool, phase, status, message, state, outcome, wake_at, marked_version, journal_bytes, untallied_bytes, tool_error, owed, stage_mark, join_key, join_call) VALUES ('2026-12-26 13:13:02.028091+00', '2026-12-26 13:13:02.078088+00', NULL, 1, 5, 9223372036854775807, 1, 2, NULL, 5, 'af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 'ed6a2048-f376-44f2-b68b-b02297625e0b', '3ef3a6e5-1e40-47db-b71f-179d15b8d2e6', 'sample', 'user:ann', 'asking', 'held', 'input_required', 'halfway', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c2273657269616c223a332c226861735374657073223a747275652c227175657374696f6e73223a7b227365636f6e64223a7b2272657175657374223a7b226d6574686f64223a22656c696369746174696f6e2f637265617465222c22706172616d73223a7b226d657373616765223a227365636f6e643f222c22726571756573746564536368656d61223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b7d7d7d7d2c22706c616365223a22646945656f354d7870745a5449687759227d7d2c22617474656d707473223a312c22686f6c646572223a22766d3a343533393a69636b64786c222c22646f696e67223a5b7b226b696e64223a227175657374696f6e222c226e616d65223a227365636f6e64222c22626567616e223a22323032362d31322d32365431333a31333a30322e3037383330373130315a227d5d2c226a6f75726e616c4279746573223a3738327d', NULL, NULL, 5, 1017, 0, false, false, '', '', '');
INSERT INTO mcptasks.usage (key, tasks) VALUES ('af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 9);
INSERT INTO mcptasks.usage (key, tasks) VALUES ('ed6a2048-f376-44f2-b68b-b02297625e0b', 9);
INSERT INTO mcptasks.vacancies (namespace_key, serial, owner_key) OVERRIDING SYSTEM VALUE VALUES ('af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 1, 'ed6a2048-f376-44f2-b68b-b02297625e0b');
INSERT INTO mcptasks.vacancies (namespace_key, serial, owner_key) OVERRIDING SYSTEM VALUE VALUES ('af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 2, 'ed6a2048-f376-44f2-b68b-b02297625e0b');
INSERT INTO mcptasks.vacancies (namespace_key, serial, owner_key) OVERRIDING SYSTEM VALUE VALUES ('af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 3, 'ed6a2048-f376-44f2-b68b-b02297625e0b');
INSERT INTO mcptasks.vacancies (namespace_key, serial, owner_key) OVERRIDING SYSTEM VALUE VALUES ('af2bdbe1-aa9b-6ec1-e2ad-e1d694f41fc7', 4, 'ed6a2048-f376-44f2-b68b-b02297625e0b');
SELECT pg_catalog.setval('marks.river_job_id_seq', 3, true);
SELECT pg_catalog.setval('marks.river_notification_id_seq', 1, false);
SELECT pg_catalog.setval('marks.vacancies_serial_seq', 1, true);
SELECT pg_catalog.setval('mcptasks.river_job_id_seq', 1, true);
SELECT pg_catalog.setval('mcptasks.river_notification_id_seq', 1, false);
SELECT pg_catalog.setval('mcptasks.vacancies_serial_seq', 4, true);
ALTER TABLE ONLY marks.byte_sums
    ADD CONSTRAINT byte_sums_pkey PRIMARY KEY (owner_key);
ALTER TABLE ONLY marks.ending_sums
    ADD CONSTRAINT ending_sums_pkey PRIMARY KEY (minute, namespace_key, tool_hash, stage);
ALTER TABLE ONLY marks.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (id, namespace, "position");
ALTER TABLE ONLY marks.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY marks.line
    ADD CONSTRAINT line_pkey PRIMARY KEY (id, namespace_key);
ALTER TABLE ONLY marks.mcptasks_additions
    ADD CONSTRAINT mcptasks_additions_pkey PRIMARY KEY (version);
ALTER TABLE ONLY marks.mcptasks_migrations
    ADD CONSTRAINT mcptasks_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY marks.river_job
    ADD CONSTRAINT river_job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY marks.river_leader
    ADD CONSTRAINT river_leader_pkey PRIMARY KEY (name);
ALTER TABLE ONLY marks.river_migration
    ADD CONSTRAINT river_migration_pkey1 PRIMARY KEY (line, version);
ALTER TABLE ONLY marks.river_notification
    ADD CONSTRAINT river_notification_pkey PRIMARY KEY (id);
ALTER TABLE ONLY marks.river_queue
    ADD CONSTRAINT river_queue_pkey PRIMARY KEY (name);
ALTER TABLE ONLY marks.stage_sums
    ADD CONSTRAINT stage_sums_pkey PRIMARY KEY (namespace_key, tool_hash, stage);
ALTER TABLE ONLY marks.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY marks.turns
    ADD CONSTRAINT turns_pkey PRIMARY KEY (namespace_key, tool_hash);
ALTER TABLE ONLY marks.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (key);
ALTER TABLE ONLY marks.vacancies
    ADD CONSTRAINT vacancies_pkey PRIMARY KEY (namespace_key, serial);
ALTER TABLE ONLY mcptasks.byte_sums
    ADD CONSTRAINT byte_sums_pkey PRIMARY KEY (owner_key);
ALTER TABLE ONLY mcptasks.ending_sums
    ADD CONSTRAINT ending_sums_pkey PRIMARY KEY (minute, namespace_key, tool_hash, stage);
ALTER TABLE ONLY mcptasks.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (id, namespace, "position");
ALTER TABLE ONLY mcptasks.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY mcptasks.line
    ADD CONSTRAINT line_pkey PRIMARY KEY (id, namespace_key);
ALTER TABLE ONLY mcptasks.mcptasks_additions
    ADD CONSTRAINT mcptasks_additions_pkey PRIMARY KEY (version);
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
ALTER TABLE ONLY mcptasks.stage_sums
    ADD CONSTRAINT stage_sums_pkey PRIMARY KEY (namespace_key, tool_hash, stage);
ALTER TABLE ONLY mcptasks.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY mcptasks.turns
    ADD CONSTRAINT turns_pkey PRIMARY KEY (namespace_key, tool_hash);
ALTER TABLE ONLY mcptasks.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (key);
ALTER TABLE ONLY mcptasks.vacancies
    ADD CONSTRAINT vacancies_pkey PRIMARY KEY (namespace_key, serial);
CREATE INDEX changes_by_namespace ON marks.changes USING btree (namespace_key) WHERE (tasks <> 0);
CREATE INDEX changes_by_owner ON marks.changes USING btree (owner_key);
CREATE INDEX line_offers ON marks.line USING btree (namespace_key, tool_hash) WHERE (offer_id IS NOT NULL);
CREATE INDEX line_ready ON marks.line USING btree (namespace_key, tool_hash, owner_key, created_at, id) WHERE (not_before IS NULL);
CREATE INDEX line_timers ON marks.line USING btree (namespace_key, not_before) WHERE (not_before IS NOT NULL);
CREATE INDEX river_job_args_index ON marks.river_job USING gin (args);
CREATE INDEX river_job_kind ON marks.river_job USING btree (kind);
CREATE INDEX river_job_metadata_index ON marks.river_job USING gin (metadata);
CREATE INDEX river_job_prioritized_fetching_index ON marks.river_job USING btree (state, queue, priority, scheduled_at, id);
CREATE INDEX river_job_state_and_finalized_at_index ON marks.river_job USING btree (state, finalized_at) WHERE (finalized_at IS NOT NULL);
CREATE UNIQUE INDEX river_job_unique_idx ON marks.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND marks.river_job_state_in_bitmask(unique_states, state));
CREATE INDEX river_notification_created_at_idx ON marks.river_notification USING btree (created_at);
CREATE INDEX river_notification_topic_id_idx ON marks.river_notification USING btree (topic, id);
CREATE INDEX tasks_by_deadline ON marks.tasks USING btree (namespace_key, due_at) WHERE ((phase <> 'ended'::text) AND (due_at IS NOT NULL));
CREATE INDEX tasks_by_expiry ON marks.tasks USING btree (due_at) WHERE ((phase = 'ended'::text) AND (due_at IS NOT NULL));
CREATE UNIQUE INDEX tasks_by_key ON marks.tasks USING btree (join_key, namespace_key) WHERE (join_key <> ''::text);
CREATE INDEX tasks_by_namespace ON marks.tasks USING btree (namespace_key, created_at, id);
CREATE INDEX tasks_by_owner ON marks.tasks USING btree (owner_key, created_at, id) WHERE (owner_key IS NOT NULL);
CREATE INDEX tasks_by_owner_and_stage ON marks.tasks USING btree (hashtextextended(tool, uuid_hash_extended(owner_key, (0)::bigint)), marks.stage(phase, status, stage_mark, tool_error) COLLATE "C", created_at, id) WHERE (owner_key IS NOT NULL);
CREATE INDEX tasks_by_stage ON marks.tasks USING btree (hashtextextended(tool, hashtextextended(namespace, (0)::bigint)), marks.stage(phase, status, stage_mark, tool_error) COLLATE "C", created_at, id);
CREATE INDEX tasks_held ON marks.tasks USING btree (hashtextextended(tool, uuid_hash_extended(namespace_key, (0)::bigint))) WHERE (phase = 'held'::text);
CREATE INDEX tasks_owed ON marks.tasks USING btree (hashtextextended(namespace, (0)::bigint), COALESCE(wake_at, '-infinity'::timestamp with time zone)) WHERE (owed AND (phase = 'ended'::text));
CREATE INDEX tasks_unfinished ON marks.tasks USING btree (namespace_key, created_at, id) WHERE (phase <> 'ended'::text);
CREATE INDEX changes_by_namespace ON mcptasks.changes USING btree (namespace_key) WHERE (tasks <> 0);
CREATE INDEX changes_by_owner ON mcptasks.changes USING btree (owner_key);
CREATE INDEX line_offers ON mcptasks.line USING btree (namespace_key, tool_hash) WHERE (offer_id IS NOT NULL);
CREATE INDEX line_ready ON mcptasks.line USING btree (namespace_key, tool_hash, owner_key, created_at, id) WHERE (not_before IS NULL);
CREATE INDEX line_timers ON mcptasks.line USING btree (namespace_key, not_before) WHERE (not_before IS NOT NULL);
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
CREATE UNIQUE INDEX tasks_by_key ON mcptasks.tasks USING btree (join_key, namespace_key) WHERE (join_key <> ''::text);
CREATE INDEX tasks_by_namespace ON mcptasks.tasks USING btree (namespace_key, created_at, id);
CREATE INDEX tasks_by_owner ON mcptasks.tasks USING btree (owner_key, created_at, id) WHERE (owner_key IS NOT NULL);
CREATE INDEX tasks_by_owner_and_stage ON mcptasks.tasks USING btree (hashtextextended(tool, uuid_hash_extended(owner_key, (0)::bigint)), mcptasks.stage(phase, status, stage_mark, tool_error) COLLATE "C", created_at, id) WHERE (owner_key IS NOT NULL);
CREATE INDEX tasks_by_stage ON mcptasks.tasks USING btree (hashtextextended(tool, hashtextextended(namespace, (0)::bigint)), mcptasks.stage(phase, status, stage_mark, tool_error) COLLATE "C", created_at, id);
CREATE INDEX tasks_held ON mcptasks.tasks USING btree (hashtextextended(tool, uuid_hash_extended(namespace_key, (0)::bigint))) WHERE (phase = 'held'::text);
CREATE INDEX tasks_owed ON mcptasks.tasks USING btree (hashtextextended(namespace, (0)::bigint), COALESCE(wake_at, '-infinity'::timestamp with time zone)) WHERE (owed AND (phase = 'ended'::text));
CREATE INDEX tasks_unfinished ON mcptasks.tasks USING btree (namespace_key, created_at, id) WHERE (phase <> 'ended'::text);
CREATE TRIGGER before_all BEFORE INSERT OR UPDATE OF phase ON marks.tasks FOR EACH ROW WHEN ((new.marked_version IS DISTINCT FROM new.version)) EXECUTE FUNCTION marks.unmark();
CREATE TRIGGER cascade AFTER DELETE ON marks.tasks FOR EACH ROW WHEN (((old.phase = 'held'::text) OR (old.journal_length > 0))) EXECUTE FUNCTION marks.cascade();
CREATE TRIGGER created BEFORE INSERT ON marks.tasks FOR EACH ROW WHEN ((new.phase = ANY (ARRAY['queued'::text, 'ended'::text]))) EXECUTE FUNCTION marks.change_phase();
CREATE TRIGGER deleted BEFORE DELETE ON marks.tasks FOR EACH ROW WHEN ((old.phase <> 'ended'::text)) EXECUTE FUNCTION marks.change_phase();
CREATE TRIGGER limit_stall BEFORE UPDATE ON marks.river_job FOR EACH ROW EXECUTE FUNCTION marks.limit_stall();
CREATE TRIGGER moved BEFORE UPDATE OF phase, wake_at ON marks.tasks FOR EACH ROW WHEN (((old.phase <> new.phase) OR ((new.phase = 'queued'::text) AND (old.wake_at IS DISTINCT FROM new.wake_at)))) EXECUTE FUNCTION marks.change_phase();
CREATE TRIGGER tally_deletes AFTER DELETE ON marks.tasks REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION marks.tally();
CREATE TRIGGER tally_inserts AFTER INSERT ON marks.tasks REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION marks.tally();
CREATE TRIGGER tally_updates AFTER UPDATE ON marks.tasks REFERENCING OLD TABLE AS removed NEW TABLE AS added FOR EACH STATEMENT WHEN ((current_setting('mcptasks_write.untallied'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION marks.tally();
CREATE CONSTRAINT TRIGGER unmeasured AFTER INSERT OR UPDATE OF phase ON marks.tasks DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (((new.marked_version IS DISTINCT FROM new.version) AND (new.journal_length > 0))) EXECUTE FUNCTION marks.measure_journal();
CREATE TRIGGER before_all BEFORE INSERT OR UPDATE OF phase ON mcptasks.tasks FOR EACH ROW WHEN ((new.marked_version IS DISTINCT FROM new.version)) EXECUTE FUNCTION mcptasks.unmark();
CREATE TRIGGER cascade AFTER DELETE ON mcptasks.tasks FOR EACH ROW WHEN (((old.phase = 'held'::text) OR (old.journal_length > 0))) EXECUTE FUNCTION mcptasks.cascade();
CREATE TRIGGER created BEFORE INSERT ON mcptasks.tasks FOR EACH ROW WHEN ((new.phase = ANY (ARRAY['queued'::text, 'ended'::text]))) EXECUTE FUNCTION mcptasks.change_phase();
CREATE TRIGGER deleted BEFORE DELETE ON mcptasks.tasks FOR EACH ROW WHEN ((old.phase <> 'ended'::text)) EXECUTE FUNCTION mcptasks.change_phase();
CREATE TRIGGER limit_stall BEFORE UPDATE ON mcptasks.river_job FOR EACH ROW EXECUTE FUNCTION mcptasks.limit_stall();
CREATE TRIGGER moved BEFORE UPDATE OF phase, wake_at ON mcptasks.tasks FOR EACH ROW WHEN (((old.phase <> new.phase) OR ((new.phase = 'queued'::text) AND (old.wake_at IS DISTINCT FROM new.wake_at)))) EXECUTE FUNCTION mcptasks.change_phase();
CREATE TRIGGER tally_deletes AFTER DELETE ON mcptasks.tasks REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION mcptasks.tally();
CREATE TRIGGER tally_inserts AFTER INSERT ON mcptasks.tasks REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION mcptasks.tally();
CREATE TRIGGER tally_updates AFTER UPDATE ON mcptasks.tasks REFERENCING OLD TABLE AS removed NEW TABLE AS added FOR EACH STATEMENT WHEN ((current_setting('mcptasks_write.untallied'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION mcptasks.tally();
CREATE CONSTRAINT TRIGGER unmeasured AFTER INSERT OR UPDATE OF phase ON mcptasks.tasks DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (((new.marked_version IS DISTINCT FROM new.version) AND (new.journal_length > 0))) EXECUTE FUNCTION mcptasks.measure_journal();
