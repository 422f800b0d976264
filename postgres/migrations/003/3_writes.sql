-- Writes come in batches of one namespace, as an array for each column.

-- Sets up a new transaction for a write, whatever the session's defaults. Its plans
-- are made once and may be made for empty tables, so they must go by index.
-- Nobody cancels a write, so it gives up on a lock about when its caller has.
CREATE PROCEDURE mcptasks.begin_write() LANGUAGE plpgsql AS $$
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

-- A procedure commits before it notifies, because PostgreSQL lets only one
-- notifying transaction commit at a time. But statement_timeout would end that
-- commit's wait for a standby, and show everyone what the standby lacks. The
-- commit at the end of the statement is not timed, so then it is left to that.
CREATE FUNCTION mcptasks.may_commit() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT current_setting('statement_timeout') = '0' OR current_setting('synchronous_standby_names') = ''
$$;

-- The owners of a tool's held tasks, one for each task.
CREATE FUNCTION mcptasks.holders(_namespace_key uuid, _tool text) RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    SELECT owner_key FROM mcptasks.tasks WHERE phase = 'held' AND tool = _tool
        AND hashtextextended(tool, uuid_hash_extended(namespace_key, 0)) = hashtextextended(_tool, uuid_hash_extended(_namespace_key, 0))
$$;

-- Adds tasks, with their times moved to _created_at. For one that is not added,
-- either _joined has the ID of the task with its key, or the counts say why.
CREATE PROCEDURE mcptasks.create_tasks(
    _namespace text, _namespace_key uuid, _channel text, _max_unfinished bigint, _max_owned bigint,
    _ids text[], _owners text[], _owner_keys uuid[], _tools text[], _updated_after interval[], _due_after interval[],
    _states bytea[], _outcomes bytea[],
    _phases text[], _epochs bigint[], _statuses text[], _messages text[], _progresses double precision[],
    _totals double precision[], _retentions bigint[], _stages text[], _wake_ats timestamptz[], _keys text[], _calls text[], _oweds boolean[],
    _appended bigint[], _appended_bytes bigint[], _entry_tasks bigint[], _entry_numbers bigint[], _entries bytea[],
    OUT _created_at timestamptz, OUT _joined text[], OUT _unfinished bigint[], OUT _owned bigint[], OUT _now timestamptz
) LANGUAGE plpgsql AS $$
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

-- Rewrites each task whose version and lease are as they were read. It skips one
-- that is locked, so that no task holds up another and batches cannot deadlock.
-- If _tool is given, all are claims of it, and the counts say why one had no place.
CREATE PROCEDURE mcptasks.update_tasks(
    _namespace text, _namespace_key uuid, _channel text, _tool text, _max_held bigint, _max_owned bigint,
    _ids text[], _read_versions bigint[], _read_held boolean[], _read_due_ats timestamptz[],
    _updated_ats timestamptz[], _due_ats timestamptz[], _clear_journal boolean[],
    _keep_state boolean[], _states bytea[], _keep_outcome boolean[], _outcomes bytea[],
    _phases text[], _epochs bigint[], _statuses text[], _messages text[], _progresses double precision[],
    _totals double precision[], _retentions bigint[], _stages text[], _wake_ats timestamptz[], _keys text[], _calls text[], _oweds boolean[],
    _appended bigint[], _appended_bytes bigint[], _entry_tasks bigint[], _entry_numbers bigint[], _entries bytea[],
    OUT _written integer[], OUT _held bigint[], OUT _owned bigint[], OUT _now timestamptz
) LANGUAGE plpgsql AS $$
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

-- As update_tasks, for the commonest write by far: a holder's small step or
-- progress, which leaves phase, lease, status and marks alone. A call costs mostly
-- the setting up of its expressions and triggers, and this one has few: it leaves
-- its bytes for the next full write to tally. A null state stays as it is, a null
-- entry is none, and an empty stamp is not announced.
CREATE PROCEDURE mcptasks.advance_tasks(
    _namespace text, _channel text, _ids text[], _read_versions bigint[], _read_due_ats timestamptz[],
    _updated_ats timestamptz[], _messages text[], _progresses double precision[], _totals double precision[],
    _states bytea[], _entries bytea[], _growths bigint[], _stamps text[],
    OUT _written integer[], OUT _now timestamptz
) LANGUAGE plpgsql AS $$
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

-- Deletes those of the tasks that have ended.
CREATE PROCEDURE mcptasks.erase_tasks(_namespace text, _ids text[], OUT _erased bigint) LANGUAGE plpgsql AS $$
BEGIN
    CALL mcptasks.begin_write();
    DELETE FROM mcptasks.tasks WHERE ctid = ANY (ARRAY( -- locked in one order, against deadlocks
        SELECT t.ctid FROM (SELECT * FROM unnest(_ids) ORDER BY 1) wanted (id), LATERAL (
            SELECT ctid FROM mcptasks.tasks WHERE id = wanted.id AND namespace = _namespace AND phase = 'ended' FOR UPDATE) t));
    GET DIAGNOSTICS _erased = ROW_COUNT;
END $$;

-- As in version 1, with three changes. Rows are locked in the order of their IDs, so
-- that renewals which overlap cannot deadlock. A lease at another epoch is written
-- back as it is, so that asking for one waits for whatever renewing it would. And
-- versions come from the tasks, so that a step need not write its lease.
CREATE OR REPLACE PROCEDURE mcptasks.renew_leases(
    _namespace text, _ids text[], _epochs bigint[], _lease interval, OUT _places bigint[], OUT _versions bigint[]
) LANGUAGE plpgsql AS $$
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
