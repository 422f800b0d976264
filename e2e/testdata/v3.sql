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
CREATE FUNCTION mcptasks.count_place(_tool_key uuid, _owner_tool_key uuid, _created_at timestamp with time zone, _wanted bigint, _taken bigint, _most bigint, _most_owned bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION mcptasks.forget_task() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE mcptasks.byte_sums (
    owner_key uuid NOT NULL,
    bytes bigint NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE mcptasks.changes (
    bytes bigint NOT NULL,
    ended_at timestamp with time zone,
    owner_key uuid NOT NULL,
    namespace_key uuid,
    tool text COLLATE pg_catalog."C",
    left_stage text COLLATE pg_catalog."C",
    entered_stage text COLLATE pg_catalog."C"
);
ALTER TABLE ONLY mcptasks.changes REPLICA IDENTITY FULL;
CREATE TABLE mcptasks.ending_sums (
    tasks bigint NOT NULL,
    minute timestamp with time zone NOT NULL,
    namespace_key uuid NOT NULL,
    tool text NOT NULL COLLATE pg_catalog."C",
    stage text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE mcptasks.journal (
    "position" integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    entry bytea NOT NULL
);
CREATE TABLE mcptasks.leases (
    due_at timestamp with time zone,
    epoch bigint NOT NULL,
    appended_bytes bigint NOT NULL,
    journal_length integer NOT NULL,
    owner_key uuid NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='45');
CREATE TABLE mcptasks.mcptasks_migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE mcptasks.output (
    start bigint NOT NULL,
    size bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
CREATE TABLE mcptasks.places (
    key uuid NOT NULL,
    tool_key uuid NOT NULL,
    changed_at timestamp with time zone NOT NULL,
    taken bigint NOT NULL,
    most bigint,
    wanted bigint DEFAULT 0 NOT NULL,
    turn timestamp with time zone,
    first_at timestamp with time zone,
    first_id text,
    CONSTRAINT room CHECK ((taken <= most))
)
WITH (autovacuum_vacuum_scale_factor='0.01');
CREATE TABLE mcptasks.processes (
    namespace_key uuid NOT NULL,
    name text NOT NULL,
    tools text[] NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE mcptasks.queue (
    turn bigint NOT NULL,
    job_id bigint NOT NULL,
    offered_at timestamp with time zone DEFAULT now() NOT NULL,
    offers integer DEFAULT 1 NOT NULL,
    namespace_key uuid NOT NULL,
    owner_key uuid NOT NULL,
    tool_key uuid NOT NULL,
    owner_tool_key uuid NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01');
CREATE TABLE mcptasks.quotas (
    key uuid NOT NULL,
    used bigint NOT NULL,
    most bigint,
    CONSTRAINT room CHECK ((used <= most))
)
WITH (fillfactor='50');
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
    namespace_key uuid NOT NULL,
    tool text NOT NULL COLLATE pg_catalog."C",
    stage text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='50');
CREATE TABLE mcptasks.tasks (
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone,
    expires_at timestamp with time zone,
    epoch bigint NOT NULL,
    version bigint NOT NULL,
    retention_ns bigint NOT NULL,
    progress double precision NOT NULL,
    total double precision NOT NULL,
    journal_bytes bigint NOT NULL,
    journal_length integer NOT NULL,
    journal_cleared integer NOT NULL,
    namespace_key uuid NOT NULL,
    owner_key uuid NOT NULL,
    tool_key uuid NOT NULL,
    owner_tool_key uuid NOT NULL,
    owed boolean NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    phase text NOT NULL COLLATE pg_catalog."C",
    stage text NOT NULL COLLATE pg_catalog."C",
    place text NOT NULL COLLATE pg_catalog."C",
    join_key text COLLATE pg_catalog."C",
    join_call text NOT NULL,
    owner text NOT NULL,
    tool text NOT NULL,
    status text NOT NULL,
    message text NOT NULL,
    state bytea NOT NULL,
    outcome bytea
)
WITH (fillfactor='90', autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE mcptasks.turns_reached (
    namespace_key uuid NOT NULL,
    turn bigint NOT NULL,
    serial uuid DEFAULT gen_random_uuid() NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01');
CREATE TABLE mcptasks.workers (
    name text NOT NULL,
    namespace_key uuid NOT NULL,
    tool_keys uuid[] NOT NULL,
    turn bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
ALTER TABLE ONLY mcptasks.river_job ALTER COLUMN id SET DEFAULT nextval('mcptasks.river_job_id_seq'::regclass);
ALTER TABLE ONLY mcptasks.river_notification ALTER COLUMN id SET DEFAULT nextval('mcptasks.river_notification_id_seq'::regclass);
INSERT INTO mcptasks.byte_sums (owner_key, bytes) VALUES ('631ce168-ad96-9579-7ca9-8ae7d9633d70', 5634);
INSERT INTO mcptasks.byte_sums (owner_key, bytes) VALUES ('37a56452-7ea5-ee41-94b7-7ae441f8655f', 9254);
INSERT INTO mcptasks.changes (bytes, ended_at, owner_key, namespace_key, tool, left_stage, entered_stage) VALUES (75, NULL, '631ce168-ad96-9579-7ca9-8ae7d9633d70', NULL, NULL, NULL, NULL);
INSERT INTO mcptasks.changes (bytes, ended_at, owner_key, namespace_key, tool, left_stage, entered_stage) VALUES (292, NULL, '631ce168-ad96-9579-7ca9-8ae7d9633d70', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'shell', 'running', 'queued');
INSERT INTO mcptasks.changes (bytes, ended_at, owner_key, namespace_key, tool, left_stage, entered_stage) VALUES (1199, NULL, '37a56452-7ea5-ee41-94b7-7ae441f8655f', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'steps', NULL, 'queued');
INSERT INTO mcptasks.changes (bytes, ended_at, owner_key, namespace_key, tool, left_stage, entered_stage) VALUES (20, NULL, '37a56452-7ea5-ee41-94b7-7ae441f8655f', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'await_signal', 'waiting', 'queued');
INSERT INTO mcptasks.changes (bytes, ended_at, owner_key, namespace_key, tool, left_stage, entered_stage) VALUES (52, NULL, '37a56452-7ea5-ee41-94b7-7ae441f8655f', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'steps', NULL, NULL);
INSERT INTO mcptasks.ending_sums (tasks, minute, namespace_key, tool, stage) VALUES (1, '2026-12-31 03:30:00+00', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'chatter', 'succeeded');
INSERT INTO mcptasks.ending_sums (tasks, minute, namespace_key, tool, stage) VALUES (1, '2026-12-31 03:30:00+00', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'flaky', 'succeeded');
INSERT INTO mcptasks.ending_sums (tasks, minute, namespace_key, tool, stage) VALUES (3, '2026-12-31 03:30:00+00', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'gated', 'failed');
INSERT INTO mcptasks.ending_sums (tasks, minute, namespace_key, tool, stage) VALUES (1, '2026-12-31 03:30:00+00', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'external', 'cancelled');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (7, 'a66de3a4-e35b-47ef-a9f4-c921d667e2ff', '', '\x7b22686973746f7279223a5b7b226b696e64223a22617474656d7074222c226e616d65223a22766d3a31303330343a70786e793762222c22626567616e223a22323032362d31322d33315430333a33303a33392e3835323634323035385a222c22656e646564223a22323032362d31322d33315430333a33303a33392e3837363630385a222c226572726f72223a227061726b6564227d2c7b226b696e64223a2273746570222c226e616d65223a22666c616b79222c22626567616e223a22323032362d31322d33315430333a33303a33392e3836323336323035325a222c22656e646564223a22323032362d31322d33315430333a33303a33392e38363234393434375a222c226572726f72223a227472792031206661696c6564227d2c7b226b696e64223a227265747279222c226e616d65223a22666c616b79222c22626567616e223a22323032362d31322d33315430333a33303a33392e3836373539393430375a222c22656e646564223a22323032362d31322d33315430333a33303a33392e39373238343632365a222c22756e74696c223a22323032362d31322d33315430333a33303a33392e39373238343632365a227d2c7b226b696e64223a22617474656d7074222c226e616d65223a22766d3a31303330343a70786e793762222c22626567616e223a22323032362d31322d33315430333a33303a33392e3938373836335a222c22656e646564223a22323032362d31322d33315430333a33303a34302e30303036353739335a227d2c7b226b696e64223a2273746570222c226e616d65223a22666c616b79222c22626567616e223a22323032362d31322d33315430333a33303a33392e3939393931303934315a222c22656e646564223a22323032362d31322d33315430333a33303a33392e3939393939343231395a227d5d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'fbda2aca-198b-4b35-8027-504ef0481658', '', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a226761746564222c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a226861726e657373222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a31303330343a70786e793762222c226174223a22323032362d31322d33315430333a33303a34302e3034383233303634335a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'fbda2aca-198b-4b35-8027-504ef0481658', '', '\x7b2273746570223a7b226e616d65223a226566666563742031222c2276616c7565223a312c22626567616e223a22323032362d31322d33315430333a33303a34302e30353336313831345a222c226174223a22323032362d31322d33315430333a33303a34302e3035333638393833365a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, 'fbda2aca-198b-4b35-8027-504ef0481658', '', '\x7b22656e64223a7b226964223a224f4e474e496d347975774f467473657531222c226b696e64223a2273746570222c226e616d65223a2267617465222c22626567616e223a22323032362d31322d33315430333a33303a34302e3035343435393639385a222c226174223a22323032362d31322d33315430333a33303a34302e3035343530303731365a222c226572726f72223a7b2274797065223a222a6572726f72732e6572726f72537472696e67222c2274657874223a22746865207365727669636520697320646f776e227d2c226e657874223a2273746f70227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'fd184d67-7d0a-46f5-9db2-05a6dc571f6e', '', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a226e6170222c22617267756d656e7473223a7b227365636f6e6473223a313030303030303030307d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a226861726e657373222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a31303330343a70786e793762222c226174223a22323032362d31322d33315430333a33303a34302e3036343532363430375a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'fd184d67-7d0a-46f5-9db2-05a6dc571f6e', '', '\x7b2273746570223a7b226e616d65223a226566666563742031222c2276616c7565223a312c22626567616e223a22323032362d31322d33315430333a33303a34302e30363733373039355a222c226174223a22323032362d31322d33315430333a33303a34302e3036373434343936345a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, 'fd184d67-7d0a-46f5-9db2-05a6dc571f6e', '', '\x7b2277616974223a7b226964223a2276304f75767162366149533662314b6531222c226b696e64223a22736c656570222c226e616d65223a226e6170222c22626567616e223a22323032362d31322d33315430333a33303a34302e3036383839323137345a222c22756e74696c223a22323035382d30392d30385430353a31373a32302e3036383839323137345a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, '967c6460-a5bf-4800-b13b-6fc8b2bee058', '', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a227374657073222c22617267756d656e7473223a7b22617070726f7665223a747275652c226e223a327d2c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a226861726e657373222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, '967c6460-a5bf-4800-b13b-6fc8b2bee058', '', '\x7b22617474656d7074223a7b2270726f63657373223a22766d3a31303330343a70786e793762222c226174223a22323032362d31322d33315430333a33303a34302e3130313433315a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, '967c6460-a5bf-4800-b13b-6fc8b2bee058', '', '\x7b2273746570223a7b226e616d65223a22737465702031222c2276616c7565223a312c22626567616e223a22323032362d31322d33315430333a33303a34302e31303635393331335a222c226174223a22323032362d31322d33315430333a33303a34302e31303636343730335a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (4, '967c6460-a5bf-4800-b13b-6fc8b2bee058', '', '\x7b2277616974223a7b226964223a226775726341686f786a687261366e4d4f31222c226b696e64223a227175657374696f6e222c226e616d65223a22617070726f7665222c226b6579223a22617070726f7665222c22626567616e223a22323032362d31322d33315430333a33303a34302e3130353837373532325a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'ce81033b-0aff-4dfa-914a-b62f65254bd8', '', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a2265787465726e616c222c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a226861726e657373222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226f6e456e64223a747275652c226669727374223a7b2270726f63657373223a22766d3a31303330343a70786e793762222c226174223a22323032362d31322d33315430333a33303a34302e3133353836393939315a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'ce81033b-0aff-4dfa-914a-b62f65254bd8', '', '\x7b2273746570223a7b226e616d65223a227375626d6974222c2276616c7565223a226a6f62222c22626567616e223a22323032362d31322d33315430333a33303a34302e3133373534303832355a222c226174223a22323032362d31322d33315430333a33303a34302e3133373631393233345a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'a722dd1d-e855-4a0b-8eb5-5a79f76264df', '', '\x7b2263616c6c223a7b22706172616d73223a7b226e616d65223a2261776169745f7369676e616c222c225f6d657461223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f70726f746f636f6c56657273696f6e223a22323032362d30372d3238222c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e74496e666f223a7b226e616d65223a226861726e657373222c2276657273696f6e223a2231227d2c22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f636c69656e744361706162696c6974696573223a7b22656c696369746174696f6e223a7b22666f726d223a7b7d7d2c22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d7d7d7d2c22636c69656e74223a7b2276657273696f6e223a22323032362d30372d3238222c226361706162696c6974696573223a7b22657874656e73696f6e73223a7b22696f2e6d6f64656c636f6e7465787470726f746f636f6c2f7461736b73223a7b7d7d2c22656c696369746174696f6e223a7b22666f726d223a7b7d7d7d2c227461736b73223a747275657d2c226669727374223a7b2270726f63657373223a22766d3a31303330343a70786e793762222c226174223a22323032362d31322d33315430333a33303a34302e3133383537393732325a227d7d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, 'ce81033b-0aff-4dfa-914a-b62f65254bd8', '', '\x7b2277616974223a7b226964223a2255397464497a5944555852526a39727731222c226b696e64223a227369676e616c222c226e616d65223a22676f222c22626567616e223a22323032362d31322d33315430333a33303a34302e3133383838333835335a222c22756e74696c223a22323032362d31322d33315430343a33303a34302e3133383838333835335a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'a722dd1d-e855-4a0b-8eb5-5a79f76264df', '', '\x7b2277616974223a7b226964223a2255397464497a5944555852526a39727731222c226b696e64223a227369676e616c222c226e616d65223a22676f222c22626567616e223a22323032362d31322d33315430333a33303a34302e3133393736303834315a222c22756e74696c223a22323032362d31322d33315430343a33303a34302e3133393736303834315a227d7d');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'e8ce81a5-7a72-4b66-82e8-633c8b339f68', '', '\x000145879b62dd07f80e349edd0312d1bc9a3d98dda9bb21604eaa61685b7cbebeb9e9f1c757a7699718f3eac662654e57b989fb0f17e48ec42fc3fb05c0c9add24d5d2b5a31a2efcc0de876e9c778d214c749de2d01be6ad8249c6cc9b0597abc4a9997bd41a06c561deb6529e9153d0796a28d063b0e1a2a4edb6c631dd7e3f04ef7d60ecbb211087eaacecd1d02a635514587741d816b875d7e56b214b3ec93f755e90b75a030f56830a2552e927dcfa5e555d5adaa0272d22377849beb8cde4ed3f9099951a026aca0a33737e3ade81e737907f52bb942920bcf118c9301fac1c8320bc100813cc2b43052fbc68aef6c5c6552956d10f226a19270bd4e086714cdd8b0ddb5c480ca4a3f3f776ffbdd4b374fc0ccbc3bd81585ab5249cf0dc135c0ddcd0bea48805dec5a8eef357e53b06119907d0652548f12449d1b417d4828d019608e798ed712a6e0a12e768cb447c42f6f1894bab63cc5f10c65bf9c58f442720ffd27c95287cd795081526d80f7536a8bf1b44410a1244e3dd38db932511c0455330a12c6cc7a6e579f7cc80c55415ca8bdec5ab3e088e46f1b64d3edd3c871767476bc6abca5a242277604b2718ed1750f6c6fb70b381d673d554fb5f5526587a1bfe08cc39771045c4107c2c77b9179a030a9d0180526463824669930a2b5f31d8d3e770c1c2edba935f554629fcb292dffc40bb17c98f66a2c4eab42479533d8758f44e5904c6b2f93096818e095368e9237f8d177334c4a679010ad');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'e8ce81a5-7a72-4b66-82e8-633c8b339f68', '', '\x000145879b62dd076bde5d1cd3653f2264b265eb96a455c0a14d0690d71b1b84302b8a6b5457bbc5ec7c45496bf80d7c51a9ada512c9a46af7f8e344648da99eeb47add47c91396644b77d6e9a248bc3a6392704e197169fc1a8a8458ba61c79715a9a37a8b39de4c6fdff60bbb93fc71e47a239470ea58302667aead3c28629ff5ea15b12a972d552a05a51eb6f8c24d67826766411425177');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, 'e8ce81a5-7a72-4b66-82e8-633c8b339f68', '', '\x000145879b62dd0746ef8dcbfe918af0fd012466cf7fe842237c0b7c7b857ce1c561ba93dad63f2929a5a771a2affabae131f9c7c2a6f4f6a3c7628a69980172e926f4548b3db6939ee26ec125e3ddd99adff6c618c052946368d723731184c1abf4446c57bd1dccf07b576aa76d0c65ef1677326fa2b0df25b2ba776bd4e6fe7f45e907ed140d94b88338a98fbfb0692e25000fec44f130d1c8ed0fc314aab2deab7ccb396351f36767ab1f0603b99b7f560173e96810266723fcc109c4cd0ef44d1dd22a87df1c9144fd3705fdbb333afd2b90963e64353ccef8725eb0ed335dded45da26978eea10d37e8c8e4e63eeee5ff0bd97497f6bc5f0dc6b58a630ca70822');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'abf2c6ec-f4c6-4912-88a8-f9eb26c8d60b', '', '\x000145879b62dd071b8dafb6349005188cbfe329b919721142e1083cac299c84592f277bfc6ed2d33bcefe97dc3e37aac727dfb845aa9610a66b34fde89fac8fbcda11cb1dde0bea9107c62587a98be61f3335f2aa708190f5a3a757c553ac9edf9f54c85d4d7f0e2a8110c85cf0a1e5007d2c716d2e289eed54e2e7af840b549e3c545c65165d0e62e69bd88074c9716b4f43c68e272fdf3c5039a82da180bf6ed3dbc024553193ba2f470f419d4642401b0d2dff6c1f2984bc8e915975f777ff90aa41507464684f7c5a0ac3b8f5d7d198b461638b3ea6f323611086681779c3a5f425ca8a90405b740ee0aa3033231e773e67b505b4af083a0bf5be0331d7b03db570aed0d3bc49d5489ab785c8cfed5ad21f3cd8bf43a3a2335ff403eadc0a5f2ca8a901259f34c600007c0266c4f50fa0417cb08924132bbbf5443c40e61a1030e1e1437b74e5350c8540c19edf3ac7aeb4c1af6f5e209b53af1d859bf3f05e3b1bafe9bf682f46df402fb5f4f260f945888cb73b97ab99b05d175a06ba85e3b6973b3f600d20c0a3b5d382a13137c49c22cb8b80f472b1e4ecade96281836559ba9406a440da1f86071af225f60524af9cf9c1e0f2bee6d0e998374eb0d1a75ed5b066ada02fb4f2bf356e4ca77fc25c0f7dd5f5f575b203b8113a8946bb0c72860bb964df62a75f01584bd6cba62531c5c16ced5e91242e275a07ea751b5ca0cceaf6d7');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'abf2c6ec-f4c6-4912-88a8-f9eb26c8d60b', '', '\x000145879b62dd07307696ec22dff325f7a8eb956e121974ce56053a0a121da8e498135072f02434effcf3818afe7bc927466a79f7914f38cac7297ac115acf024af49914c0131aab8e5cc4344d6984521ce38d0a03c80fd562ed2403f117ecc7e4e614499dd8073013ba59b50158322842352fcb9e168d31d46f8793e6764175eb8a710589b7742f70d7302f3b9785453059fecb998f8532b');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, 'abf2c6ec-f4c6-4912-88a8-f9eb26c8d60b', '', '\x000145879b62dd0780142b84b4fc6d54d4f2e84bf2f5a08f15387d0625e2ba89c5877756074df379e81572c402995e26d1ef45402726e0a0eced2a03dfdbced4beb1c5cd8734ab6a31d4139379331463298a43813bb9ac168b5c261ad0256bf37904c6dfb3a86cf0feca8afa0a6b46d4');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (4, 'abf2c6ec-f4c6-4912-88a8-f9eb26c8d60b', '', '\x000145879b62dd07595833faf6171d3b538b249ddd0a76ef09d8ecbd5b09c865e27dc3bfbc39ea5874453687028d14dc2ab3cb3b1a48b8b2b47b8a183cc8dfd4399d204b52bf8df358841461294418c4f33bca4e68e2a6a92d9e7e745d11b52fce0c7a68249cfcb9e8f5e43afae800dc69f885200c25160f8f1aa9b8d810d1b6b8b237886f3dfd1f7aa8451f7261aedf40a8abb06b478d3ef6f47eb30d8168320928ce8727b031440a60d26b072b6ff4a21fd12d9f5db3c0115c0eb671abfabb83550e5db75acbb3202088ceab3add890aa90591dd8d21dbae8dad42a6ab418b3a0f698e3c59d2513ffaf99fe5f4b19fc4e87cbc08fd90fd4ae5b62a31041121c6563b');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'ace78637-4aad-4d69-a224-f616226c9790', '', '\x000145879b62dd07cf749963f62d2728e299cbf97c647a0daf67e56ae0fa58bbfa80787feb2b43da25abf56f2c35d1fb5406985fd71b507d376f9f1997eb4cc159aa6407ff2f2114aa14c3326d161e8b9df451ac5cb27e892f6cc8f0e779190545926b7a138fb539bc7239c21501cd2c16ed5f457d94940abd2386478b8cd2ae4953e0c74cae1da644798685efd499457d88a949981cd448c0036e422762595bc00c11ce9ff236d2f76f378d66dd9c6bd809aadcff7765168142be55716002eb888250b95396221addd77e9adf3dbe67991cb733a3f3249d2effa1042711831c8ca5dce32af044a4b3c2386c98d6ff950bacd64eb760119d7683e90d31f98acf9db37039288d3576dfdb647d2b68de363298455251b6444d3023048811fb6b6ba5c657d4f43705f07b4523c3363e59b848ee24eb1c6ce2cbd13ce0483b2f68c72211add83da9984c75ae2df199011d638eeac5bfcb0a89f41df1896636ebef580be0eadcd08c5dfbee67809040bd0236bb40a3b8b38bb3cd6997c41d7fbac94670d1bf8162400ce8800ba55d01dacda47c510bb38bb02969ed19b283962cd9e9ca60f3dfa52d74cffe5bc8eab498e137fb7c1f9bdcb903680c6f32b51e669c19ca522089af84f871ce310bebbeaca963e8762c72bc6b10840ac2a528e0017dd534ea65a08fdb503f5f18c66aca1021124bb90c69d372123e954b578c261123dd2811286bc0492d9ac0b3f19b412da3e7401e3d1274ce5ef4520bca3e2eb70a735bc66f6e35ac1cc6406a81079256726641d231247526db470b1be48cac728f17ba9b840ade71e05445567b4a369a');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (2, 'ace78637-4aad-4d69-a224-f616226c9790', '', '\x000145879b62dd07b1169a9ac71f0bb162f17d51498b3a3f57533d3f81c0e629186388639ff72ea274adf4426633907bfdc9cd642204ca6c247e65decb243e9a0a21502e39239d2dd6eb605e943119a223976253b36d31cc1e47a28e6fd0b68aa5be1cb5febc8cfe18d3a4272cedc6f95ea242ae39b3527cd70b91edbcce0887ac99586bd0558c3e4373bc160b0090148250feb1729ff10c8d9253774f311bb02d6baaac');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (1, 'e4299939-2a39-4e14-aa0a-b226d29c4525', '', '\x000145879b62dd07b9f076d78f1cdcfc727e6b2c3bf716d3071c7fe8035ba51d612778fffa0f1eec9a9dbf6023cc823e14d4d3076389859a9c7acc74864945f268cd2b3b5ee7376a2c55312981e6bc31727b5e7afc01dde2e169e06b9c1d0d65770389de8ceccf92f807b18696341aaeaa2612a1489975e23aa1d194ca5574204a5ceee96204c9f9913f7280caf6551d67a7953a5781ee7c8bfbf563df2bd95896005ebe39760147a17f24da8a86592fe5c3e552db8b84e42bb5fc3941ca2532bb25b3fd1a6e5a9574888541b562dec704a1061b7b647e5e83cfd3755494bb03eef79e3d0b215697313c855c2458c84c901a48536a49da530cc2798ed2ae382b90e882188e3d47c274f35772af85294d75715cd03e58913ee059125369cf81b1b9110b5061e8aaa26c04e8d4b0a43332019b1a7e945229fa0967d00d0e418c2bf1fa7627f2efbfbe7394aafd34876105feda7a9222a99e8d001f1441b06b39f1502872db113e5de98d357070e1ee7e1fa15035df04f56c5106402a8253e669d664a99ceec93b6ea0b615f157af49c436bd9a6b4ba5ddfacd6b3dba8dc372da53fa85a35860a341871449c58e51d3dd17d1425d37ed9a7150b88f7f3702cb20cf0ac4f8a0403a155c171ad97edc98bb0fa3c3781a984cba1dfa43bb0f8ce122a786831d91cab47452ee7e');
INSERT INTO mcptasks.journal ("position", id, namespace, entry) VALUES (3, 'a722dd1d-e855-4a0b-8eb5-5a79f76264df', '', '\x7b227369676e616c223a7b226964223a2266704e5a776777737870697335393150222c226e616d65223a22676f222c2276616c7565223a22c3a9222c226174223a22323032362d31322d33315430333a33303a34312e3035353233395a227d7d');
INSERT INTO mcptasks.mcptasks_migrations (version, applied_at) VALUES (4, '2026-12-31 03:30:39.766154+00');
INSERT INTO mcptasks.output (start, size, id, namespace, data) VALUES (0, 14, '96ac9bdb-ee8e-48a0-8d0b-a76d98ded881', '', '\x000145879b62dd076d023ef97f302c7a74106d42c15ad03ad439d60e65665fa3d79fea00d2862159817f797da824037c480f01');
INSERT INTO mcptasks.output (start, size, id, namespace, data) VALUES (0, 3, 'ace78637-4aad-4d69-a224-f616226c9790', '', '\x000145879b62dd078155ff39ceb74650ebd42dd556ba2e0d839400093b43ef7a03748f2931ed3ba2790d8ca4ca8d3f56765521402448f0698151e9b6ab78157beff51fd234427f4b262701');
INSERT INTO mcptasks.places (key, tool_key, changed_at, taken, most, wanted, turn, first_at, first_id) VALUES ('58ca35d8-90b8-d0ac-4990-bcea4ba5e12d', '58ca35d8-90b8-d0ac-4990-bcea4ba5e12d', '2026-12-31 03:30:41.072732+00', 1, 1, 0, NULL, NULL, NULL);
INSERT INTO mcptasks.places (key, tool_key, changed_at, taken, most, wanted, turn, first_at, first_id) VALUES ('dd2d09ca-73a8-a28f-bbe0-91271045e814', '58ca35d8-90b8-d0ac-4990-bcea4ba5e12d', '2026-12-31 03:30:41.072732+00', 1, 1073741824, 0, '2026-12-31 03:30:41.072732+00', NULL, 'e4299939-2a39-4e14-aa0a-b226d29c4525');
INSERT INTO mcptasks.processes (namespace_key, name, tools, expires_at) VALUES ('d2ebddc7-121f-d079-80cb-d5f92918177c', 'mcptasks-command-3738819661', '{}', '2126-12-07 04:30:40.35647+00');
INSERT INTO mcptasks.processes (namespace_key, name, tools, expires_at) VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'vm:10352:nbstjd', '{}', '2026-12-31 03:30:41.071354+00');
INSERT INTO mcptasks.queue (turn, job_id, offered_at, offers, namespace_key, owner_key, tool_key, owner_tool_key, id, namespace) VALUES (6, 4, '2026-12-31 03:30:40.887443+00', 1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '631ce168-ad96-9579-7ca9-8ae7d9633d70', '7642f775-aee9-f457-49ed-b7e7c7da67f0', 'd8646785-f1ab-5769-9e5e-ba9386aa7db6', 'ace78637-4aad-4d69-a224-f616226c9790', '');
INSERT INTO mcptasks.queue (turn, job_id, offered_at, offers, namespace_key, owner_key, tool_key, owner_tool_key, id, namespace) VALUES (7, 5, '2026-12-31 03:30:41.059437+00', 1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', '557adbbd-e7cc-f89e-85e8-f59c1ef0f495', 'c27b6caf-158b-14cc-f021-937f12f42fc7', 'a722dd1d-e855-4a0b-8eb5-5a79f76264df', '');
INSERT INTO mcptasks.queue (turn, job_id, offered_at, offers, namespace_key, owner_key, tool_key, owner_tool_key, id, namespace) VALUES (7, 6, '2026-12-31 03:30:41.063808+00', 1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', '58ca35d8-90b8-d0ac-4990-bcea4ba5e12d', 'dd2d09ca-73a8-a28f-bbe0-91271045e814', 'e4299939-2a39-4e14-aa0a-b226d29c4525', '');
INSERT INTO mcptasks.quotas (key, used, most) VALUES ('631ce168-ad96-9579-7ca9-8ae7d9633d70', 1, 1000);
INSERT INTO mcptasks.quotas (key, used, most) VALUES ('37a56452-7ea5-ee41-94b7-7ae441f8655f', 4, 1000);
INSERT INTO mcptasks.quotas (key, used, most) VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 5, 10000);
INSERT INTO mcptasks.river_job (id, state, attempt, max_attempts, attempted_at, created_at, finalized_at, scheduled_at, priority, args, attempted_by, errors, kind, metadata, queue, tags, unique_key, unique_states) VALUES (4, 'available', 0, 1, NULL, '2026-12-31 03:30:40.888489+00', NULL, '1970-01-01 00:00:00.000006+00', 1, '{"id": "ace78637-4aad-4d69-a224-f616226c9790", "offers": 1}', NULL, NULL, '7642f775aee9f457', '{}', 'e3b0c44298fc1c14', '{}', NULL, NULL);
INSERT INTO mcptasks.river_job (id, state, attempt, max_attempts, attempted_at, created_at, finalized_at, scheduled_at, priority, args, attempted_by, errors, kind, metadata, queue, tags, unique_key, unique_states) VALUES (5, 'available', 0, 1, NULL, '2026-12-31 03:30:41.062902+00', NULL, '1970-01-01 00:00:00.000007+00', 1, '{"id": "a722dd1d-e855-4a0b-8eb5-5a79f76264df", "offers": 1}', NULL, NULL, '557adbbde7ccf89e', '{}', 'e3b0c44298fc1c14', '{}', NULL, NULL);
INSERT INTO mcptasks.river_job (id, state, attempt, max_attempts, attempted_at, created_at, finalized_at, scheduled_at, priority, args, attempted_by, errors, kind, metadata, queue, tags, unique_key, unique_states) VALUES (6, 'available', 0, 1, NULL, '2026-12-31 03:30:41.06642+00', NULL, '1970-01-01 00:00:00.000007+00', 1, '{"id": "e4299939-2a39-4e14-aa0a-b226d29c4525", "offers": 1}', NULL, NULL, '58ca35d890b8d0ac', '{}', 'e3b0c44298fc1c14', '{}', NULL, NULL);
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 1, '2026-12-31 03:30:39.674306+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 2, '2026-12-31 03:30:39.685934+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 3, '2026-12-31 03:30:39.711779+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 4, '2026-12-31 03:30:39.720075+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 5, '2026-12-31 03:30:39.732686+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 6, '2026-12-31 03:30:39.747183+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 7, '2026-12-31 03:30:39.753137+00');
INSERT INTO mcptasks.river_migration (line, version, created_at) VALUES ('main', 8, '2026-12-31 03:30:39.76333+00');
INSERT INTO mcptasks.river_queue (name, created_at, metadata, paused_at, updated_at) VALUES ('e3b0c44298fc1c14', '2026-12-31 03:30:39.861239+00', '{}', NULL, '2026-12-31 03:30:40.289942+00');
INSERT INTO mcptasks.stage_sums (tasks, namespace_key, tool, stage) VALUES (1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'steps', 'waiting');
INSERT INTO mcptasks.stage_sums (tasks, namespace_key, tool, stage) VALUES (1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'chatter', 'succeeded');
INSERT INTO mcptasks.stage_sums (tasks, namespace_key, tool, stage) VALUES (1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'shell', 'running');
INSERT INTO mcptasks.stage_sums (tasks, namespace_key, tool, stage) VALUES (1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'flaky', 'succeeded');
INSERT INTO mcptasks.stage_sums (tasks, namespace_key, tool, stage) VALUES (1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'external', 'cancelled');
INSERT INTO mcptasks.stage_sums (tasks, namespace_key, tool, stage) VALUES (1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'await_signal', 'waiting');
INSERT INTO mcptasks.stage_sums (tasks, namespace_key, tool, stage) VALUES (3, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'gated', 'failed');
INSERT INTO mcptasks.stage_sums (tasks, namespace_key, tool, stage) VALUES (1, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', 'nap', 'asleep');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:39.856615+00', '2026-12-31 03:30:39.997171+00', NULL, NULL, 5, 6, 9223372036854775807, 0, 0, 676, 7, 6, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', '8e7c8105-6df9-5bd7-8c9b-e5c46fe9e5ab', '4d965c71-6ade-0e30-d597-f109f6a18715', false, 'a66de3a4-e35b-47ef-a9f4-c921d667e2ff', '', 'ended', 'succeeded', '', NULL, '', 'user:ann', 'flaky', 'completed', '', '\x7b226272696566223a226661696c757265733d31227d', '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a2232207472696573227d5d7d');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.053468+00', '2026-12-31 03:30:40.056596+00', NULL, NULL, 2, 2, 9223372036854775807, 0, 0, 849, 3, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', 'e65fedf3-1e99-8613-ddd8-1e1d5dcaf60c', '92025ea2-fbc3-c0f0-27d0-4ff70535713e', false, 'fbda2aca-198b-4b35-8027-504ef0481658', '', 'ended', 'failed', '', NULL, '', 'user:ann', 'gated', 'failed', 'the service is down', '\x', '\x7b22636f6465223a2d33323630332c226d657373616765223a22746865207365727669636520697320646f776e227d');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.067225+00', '2026-12-31 03:30:40.079188+00', '2058-09-08 05:17:20.068893+00', NULL, 2, 3, 9223372036854775807, 0, 0, 804, 3, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', '58b3f51c-dbd1-c300-beed-e2b7480eab59', 'e1c6fc56-c4d1-04f3-ee73-ac461d016113', false, 'fd184d67-7d0a-46f5-9db2-05a6dc571f6e', '', 'parked', 'asleep', '', NULL, '', 'user:ann', 'nap', 'working', '', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c226272696566223a227365636f6e64733d31303030303030303030222c2273696e6365223a22323032362d31322d33315430333a33303a34302e3037393138385a222c22617474656d707473223a312c22686f6c646572223a22766d3a31303330343a70786e793762222c226c656674223a227061726b6564222c226c6566744174223a22323032362d31322d33315430333a33303a34302e3037393138385a222c22646f696e67223a5b7b226b696e64223a22736c656570222c226e616d65223a226e6170222c22626567616e223a22323032362d31322d33315430333a33303a34302e3036383839323137345a222c22756e74696c223a22323035382d30392d30385430353a31373a32302e3036383839323137345a227d5d2c226861735374657073223a747275652c226a6f75726e616c4279746573223a3830347d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.08948+00', '2026-12-31 03:30:40.126129+00', NULL, NULL, 4, 6, 9223372036854775807, 1, 2, 785, 4, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', '58ca35d8-90b8-d0ac-4990-bcea4ba5e12d', 'dd2d09ca-73a8-a28f-bbe0-91271045e814', false, '967c6460-a5bf-4800-b13b-6fc8b2bee058', '', 'parked', 'waiting', '', 'D1wjL6-cor2_CjW3vWtWl6StGRNVABWVhZNkVBS0ObQ', '', 'user:ann', 'steps', 'input_required', 'step 1 of 2', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c226c696d6974223a7b22746f74616c223a317d2c226272696566223a22617070726f76653d74727565206e3d32222c2273696e6365223a22323032362d31322d33315430333a33303a34302e3132363132395a222c22617474656d707473223a312c22686f6c646572223a22766d3a31303330343a70786e793762222c226c656674223a227061726b6564222c226c6566744174223a22323032362d31322d33315430333a33303a34302e3132363132395a222c22646f696e67223a5b7b226b696e64223a227175657374696f6e222c226e616d65223a22617070726f7665222c22626567616e223a22323032362d31322d33315430333a33303a34302e3130353837373532325a227d5d2c226a6f75726e616c4279746573223a3738352c227175657374696f6e73223a7b22617070726f7665223a7b2272657175657374223a7b226d6574686f64223a22656c696369746174696f6e2f637265617465222c22706172616d73223a7b226d657373616765223a22476f206f6e3f222c22726571756573746564536368656d61223a7b2274797065223a226f626a656374222c2270726f70657274696573223a7b22636f6e6669726d223a7b2274797065223a22626f6f6c65616e227d2c226e616d65223a7b2274797065223a22737472696e67227d7d7d7d7d2c22706c616365223a225237473548463235786d6d4d365a3171227d7d7d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.136378+00', '2026-12-31 03:30:40.163082+00', '2026-12-31 03:30:41.044641+00', NULL, 3, 8, 9223372036854775807, 0, 0, 790, 3, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', 'e19757d6-d6c4-661c-3638-f44bbd941829', '605b66ac-6ede-7cfb-1f95-3efcd0cb047f', true, 'ce81033b-0aff-4dfa-914a-b62f65254bd8', '', 'ended', 'cancelled', '', NULL, '', 'user:ann', 'external', 'cancelled', '', '\x7b227365616c6564223a224141464668357469335164534e7849764b6233517234575032334875784b2b67397a3464615a544d6e46446e7072787a70396a596b77376d6356727157514c324f45526e545839554136696754654c423059544f6f487874375161326e522b526a5076415567587056686c372f68336271354559327a364d4b6657392b52564b5945543437315271475352475a766c554b7850374f34786b6a526b726b344c55496c5274467448693375566f3558673747707038693558713361503568615a7874327a4c6756496e76653347385272474d6e3339646574554e744630536137736d7038506248326f6145475868456e394c52754a4a51472b49796475596d627579485137227d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.139077+00', '2026-12-31 03:30:41.055239+00', NULL, NULL, 3, 4, 9223372036854775807, 0, 0, 758, 3, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', '557adbbd-e7cc-f89e-85e8-f59c1ef0f495', 'c27b6caf-158b-14cc-f021-937f12f42fc7', false, 'a722dd1d-e855-4a0b-8eb5-5a79f76264df', '', 'queued', 'queued', '', NULL, '', 'user:ann', 'await_signal', 'working', '', '\x7b22726573756d61626c65223a747275652c2272756e54696d65223a393232333337323033363835343737353830372c2273696e6365223a22323032362d31322d33315430333a33303a34312e3035353233395a222c22617474656d707473223a312c22686f6c646572223a22766d3a31303330343a70786e793762222c226c656674223a227061726b6564222c226c6566744174223a22323032362d31322d33315430333a33303a34302e3135313432315a222c226861735374657073223a747275652c226a6f75726e616c4279746573223a3735382c227369676e616c73223a312c227369676e616c4b657973223a5b2266704e5a776777737870697335393150225d7d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.269932+00', '2026-12-31 03:30:40.27493+00', NULL, NULL, 2, 2, 9223372036854775807, 0, 0, 0, 0, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '631ce168-ad96-9579-7ca9-8ae7d9633d70', 'f782a1c8-d400-3c31-f4e9-bf27e20bf49b', 'ac683a05-81d1-4870-c4b6-036c019650ce', false, '96ac9bdb-ee8e-48a0-8d0b-a76d98ded881', '', 'ended', 'succeeded', '', NULL, '', 'user:bob', 'chatter', 'completed', '', '\x7b227365616c6564223a224141464668357469335163387856514a763164536a63356867516b36544b2b7672315247522f6f786c5a41497157767a434137344d6e6c356e68364e3552626b73595432794457683038424a7450746a674e57484d4f773d227d', '\x000145879b62dd07b0e99e4d8921962eb7be0390e7ff47fcf82cf8731609fb9fa824dca53dee44c2ba80cdb60c7a33ea8e55fdf23ae12c45b9e243c5af6a078ebaae58ba23edbec83863eb08422dec243e0f');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.289463+00', '2026-12-31 03:30:40.296288+00', NULL, NULL, 2, 3, 9223372036854775807, 0, 0, 958, 3, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '631ce168-ad96-9579-7ca9-8ae7d9633d70', 'e65fedf3-1e99-8613-ddd8-1e1d5dcaf60c', 'e2fc2fee-8376-77af-74c5-bd079e862ce5', false, 'e8ce81a5-7a72-4b66-82e8-633c8b339f68', '', 'ended', 'failed', '', NULL, '', 'user:bob', 'gated', 'failed', '', '\x7b227365616c6564223a2241414646683574693351656d33774c384b7936475736546d713677574a7541566b2b30682f33384f4252377353374b70675571765a33387070666b2b466434474567572f6f37435175316e4f5363516c71545a45492f765a796c5a324f484151756d32354863787859386764303978336d516b7a6b6f5857324f332f4759417a346247656e484d70432b6c4f7271657a6c5a324957574d6958412f784a61554b694558677a3057656131553d227d', '\x000145879b62dd0796478192b71af5804fe511f7a04f3240ee8187ea3fa58ff10576d97dbf58c95faea4153307b225b4106fd4e810fc3ef5e9a30bda1d637105bb491fba0d9ffc1bf86ccb164d01f8c01de026');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.312536+00', '2026-12-31 03:30:40.334624+00', NULL, NULL, 3, 3, 9223372036854775807, 0, 0, 1043, 4, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '631ce168-ad96-9579-7ca9-8ae7d9633d70', 'e65fedf3-1e99-8613-ddd8-1e1d5dcaf60c', 'e2fc2fee-8376-77af-74c5-bd079e862ce5', false, 'abf2c6ec-f4c6-4912-88a8-f9eb26c8d60b', '', 'ended', 'failed', '', NULL, '', 'user:bob', 'gated', 'failed', '', '\x7b227365616c6564223a2241414646683574693351654855624b6456754f4861706a706d30705547354163442f386c7569357154676851614c76676c71527751356341366b524d714653584430624c514a5947357675694f7a526a527977396c454563386172694f4e4c6950666c63316e6d373163316a2b764834784c646a393935557437445771314246436c7a73794b614363446c47556f5a6e314c476e733462516c306641736746366f53456f634f6a59507a553d227d', '\x000145879b62dd07c58a583080381ccf981635bd17df84ee822e03558f42e4e8725ec36a9d89abede06bd8fb11d92c2b38b80cbc5c9cd3dd1678a8d2df7ad94a7b6442e7378781c3393a70a86529bc5d4c4f11');
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:40.353002+00', '2026-12-31 03:30:40.886345+00', NULL, NULL, 2, 2, 9223372036854775807, 0, 0, 754, 2, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '631ce168-ad96-9579-7ca9-8ae7d9633d70', '7642f775-aee9-f457-49ed-b7e7c7da67f0', 'd8646785-f1ab-5769-9e5e-ba9386aa7db6', false, 'ace78637-4aad-4d69-a224-f616226c9790', '', 'queued', 'queued', '', NULL, '', 'user:bob', 'shell', 'working', '', '\x7b227365616c6564223a224141464668357469335163696749334965702f464c5439796b5a4658754459476374536141755346303362545563386b45527a707738576e517474544232652f2b782f354b497053306b785a597538747757686b566459706d746d474d58685a74356561597062744a506c4c4434617633367458573335474568766e7a6c4945674a494131364d6137453069487470586e765268584465727977737476393975644f48592f5653526d386e694656534f784571464f4974634130637145374c4c774b567646556f78536d666a3659324f503563354f6d6f5231516636596f7947436e38466d6b3472484e7134566e6a4c434c46575a2f727350615848456a627977682f36746a2b395871635463626a626138794239562b6649632f526c654f5274424d4635565256426837582b7951753657557054554c3843307250733971776d775370472b6f37366545466d466f3173585144344c715a6b4763785976633771747564643479624c556b39354658746f654879474b54676f4632362f6565797752374b227d', NULL);
INSERT INTO mcptasks.tasks (created_at, updated_at, due_at, expires_at, epoch, version, retention_ns, progress, total, journal_bytes, journal_length, journal_cleared, namespace_key, owner_key, tool_key, owner_tool_key, owed, id, namespace, phase, stage, place, join_key, join_call, owner, tool, status, message, state, outcome) VALUES ('2026-12-31 03:30:41.047476+00', '2026-12-31 03:30:41.05836+00', NULL, NULL, 2, 2, 9223372036854775807, 0, 0, 490, 1, 0, 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '37a56452-7ea5-ee41-94b7-7ae441f8655f', '58ca35d8-90b8-d0ac-4990-bcea4ba5e12d', 'dd2d09ca-73a8-a28f-bbe0-91271045e814', false, 'e4299939-2a39-4e14-aa0a-b226d29c4525', '', 'queued', 'queued', 'taken', 'VcKdgGwoeleO-I_Hfjm1CW_eMl84u6uWeQ-6RDz93tk', '', 'user:ann', 'steps', 'working', '', '\x7b227365616c6564223a22414146466835746933516353786359722b384c7558584272324c4e53703063384d63576177474e49793546715a4b6a345342566e615644774f36314b6b45586755683958725261436f54616b7730794b4e544f61783250574e6d536d6175637053704d45557368583568567131486c586646753649622f625241392b626a457336374a464e373039586e484b4b69614d59715163724b427531394e6477696970614a3367644f4a7377536858612f4865556d6347772f4b39656131506267486f6b486535535a59367662623963675239302f4f71777164386d584a434978666377716d6e5a744874496d444f4e5765686557567330673d3d227d', NULL);
INSERT INTO mcptasks.turns_reached (namespace_key, turn, serial) VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 3, '55b7831f-929a-440b-a734-39d8f7a35c01');
INSERT INTO mcptasks.turns_reached (namespace_key, turn, serial) VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 4, 'ea0b9733-6965-4a98-97f9-2ebf6d362cd9');
INSERT INTO mcptasks.turns_reached (namespace_key, turn, serial) VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 5, 'f432a0c2-093d-4d16-88b4-74948a148e05');
INSERT INTO mcptasks.turns_reached (namespace_key, turn, serial) VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 6, 'ebae8cf2-2bd9-416e-8f10-ee29ae586503');
INSERT INTO mcptasks.turns_reached (namespace_key, turn, serial) VALUES ('e3b0c442-98fc-1c14-9afb-f4c8996fb924', 6, 'd487be1d-9dae-45a5-8149-e9fa5447f882');
INSERT INTO mcptasks.workers (name, namespace_key, tool_keys, turn, expires_at) VALUES ('MHE3TJIDCBC5ZYAK7LC2YC73RZ', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '{cbc2561e-756b-f417-69c2-339ec19cedbd,557adbbd-e7cc-f89e-85e8-f59c1ef0f495,af17e46d-35ab-7c78-85e6-d13e31507f2f,f576d6af-c755-747b-0d91-22f4fbb9b3e3,f782a1c8-d400-3c31-f4e9-bf27e20bf49b,648bdd49-f198-e994-cfb1-be41c2580cc1,10305d93-2638-0105-8901-85b67602181a,e19757d6-d6c4-661c-3638-f44bbd941829,68b08b9c-f646-2987-80e0-33b0d8580bf1,8e7c8105-6df9-5bd7-8c9b-e5c46fe9e5ab,e65fedf3-1e99-8613-ddd8-1e1d5dcaf60c,1aecc31d-6f1a-d440-3d98-b38dea83bc9a,bde0480a-b652-4dea-6d8f-467e48bde010,671b7b23-033d-8cfa-b11e-eff6293fbd0c,58b3f51c-dbd1-c300-beed-e2b7480eab59,fec858b3-2f47-c632-cf25-c55e3db25164,5fdf5f91-099a-208f-46ea-66d25c9d1957,22791131-2dfc-32ec-550c-6ee82901198f,3204bce0-53d3-aa23-08c8-857b22840687,58ca35d8-90b8-d0ac-4990-bcea4ba5e12d,da88180c-16a1-ac1c-e9fe-7aefdf618497,c6b39a47-04d3-5bbb-a2d6-38aab1402fb1,43f4d18e-47a6-f877-4ce9-d99b5a3410bf,c733e253-d749-90ad-81fc-23b42753b4c6}', 0, '2026-12-31 03:30:54.83072+00');
INSERT INTO mcptasks.workers (name, namespace_key, tool_keys, turn, expires_at) VALUES ('YBZQAIYUF3D3RUVXUP25CX42VE', 'e3b0c442-98fc-1c14-9afb-f4c8996fb924', '{cbc2561e-756b-f417-69c2-339ec19cedbd,557adbbd-e7cc-f89e-85e8-f59c1ef0f495,af17e46d-35ab-7c78-85e6-d13e31507f2f,f576d6af-c755-747b-0d91-22f4fbb9b3e3,f782a1c8-d400-3c31-f4e9-bf27e20bf49b,648bdd49-f198-e994-cfb1-be41c2580cc1,10305d93-2638-0105-8901-85b67602181a,e19757d6-d6c4-661c-3638-f44bbd941829,68b08b9c-f646-2987-80e0-33b0d8580bf1,8e7c8105-6df9-5bd7-8c9b-e5c46fe9e5ab,e65fedf3-1e99-8613-ddd8-1e1d5dcaf60c,1aecc31d-6f1a-d440-3d98-b38dea83bc9a,bde0480a-b652-4dea-6d8f-467e48bde010,671b7b23-033d-8cfa-b11e-eff6293fbd0c,58b3f51c-dbd1-c300-beed-e2b7480eab59,fec858b3-2f47-c632-cf25-c55e3db25164,5fdf5f91-099a-208f-46ea-66d25c9d1957,7642f775-aee9-f457-49ed-b7e7c7da67f0,22791131-2dfc-32ec-550c-6ee82901198f,3204bce0-53d3-aa23-08c8-857b22840687,58ca35d8-90b8-d0ac-4990-bcea4ba5e12d,da88180c-16a1-ac1c-e9fe-7aefdf618497,c6b39a47-04d3-5bbb-a2d6-38aab1402fb1,43f4d18e-47a6-f877-4ce9-d99b5a3410bf,c733e253-d749-90ad-81fc-23b42753b4c6}', 0, '2026-12-31 03:30:55.257027+00');
SELECT pg_catalog.setval('mcptasks.river_job_id_seq', 6, true);
SELECT pg_catalog.setval('mcptasks.river_notification_id_seq', 1, false);
ALTER TABLE ONLY mcptasks.byte_sums
    ADD CONSTRAINT byte_sums_pkey PRIMARY KEY (owner_key);
ALTER TABLE ONLY mcptasks.ending_sums
    ADD CONSTRAINT ending_sums_pkey PRIMARY KEY (minute, namespace_key, tool, stage);
ALTER TABLE ONLY mcptasks.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (id, namespace, "position");
ALTER TABLE ONLY mcptasks.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY mcptasks.mcptasks_migrations
    ADD CONSTRAINT mcptasks_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY mcptasks.output
    ADD CONSTRAINT output_pkey PRIMARY KEY (id, namespace, start);
ALTER TABLE ONLY mcptasks.places
    ADD CONSTRAINT places_pkey PRIMARY KEY (key, changed_at);
ALTER TABLE ONLY mcptasks.processes
    ADD CONSTRAINT processes_pkey PRIMARY KEY (namespace_key, name);
ALTER TABLE ONLY mcptasks.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY mcptasks.quotas
    ADD CONSTRAINT quotas_pkey PRIMARY KEY (key);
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
    ADD CONSTRAINT stage_sums_pkey PRIMARY KEY (namespace_key, tool, stage);
ALTER TABLE ONLY mcptasks.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id, namespace);
ALTER TABLE ONLY mcptasks.turns_reached
    ADD CONSTRAINT turns_reached_pkey PRIMARY KEY (namespace_key, turn, serial);
ALTER TABLE ONLY mcptasks.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (name);
CREATE INDEX changes_by_owner ON mcptasks.changes USING btree (owner_key);
CREATE INDEX places_by_tool ON mcptasks.places USING btree (tool_key, changed_at);
CREATE INDEX places_unused ON mcptasks.places USING btree (changed_at) WHERE ((wanted = 0) AND (taken = 0) AND (turn IS NOT NULL));
CREATE INDEX queue_by_namespace ON mcptasks.queue USING btree (namespace_key, turn);
CREATE INDEX queue_by_owner ON mcptasks.queue USING btree (owner_key, turn);
CREATE INDEX queue_by_owner_and_tool ON mcptasks.queue USING btree (owner_tool_key, turn);
CREATE INDEX queue_by_tool ON mcptasks.queue USING btree (tool_key, turn);
CREATE INDEX river_job_args_index ON mcptasks.river_job USING gin (args);
CREATE INDEX river_job_kind ON mcptasks.river_job USING btree (kind);
CREATE INDEX river_job_metadata_index ON mcptasks.river_job USING gin (metadata);
CREATE INDEX river_job_prioritized_fetching_index ON mcptasks.river_job USING btree (state, queue, priority, scheduled_at, id);
CREATE INDEX river_job_state_and_finalized_at_index ON mcptasks.river_job USING btree (state, finalized_at) WHERE (finalized_at IS NOT NULL);
CREATE UNIQUE INDEX river_job_unique_idx ON mcptasks.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND mcptasks.river_job_state_in_bitmask(unique_states, state));
CREATE INDEX river_notification_created_at_idx ON mcptasks.river_notification USING btree (created_at);
CREATE INDEX river_notification_topic_id_idx ON mcptasks.river_notification USING btree (topic, id);
CREATE UNIQUE INDEX tasks_by_join_key ON mcptasks.tasks USING btree (join_key, namespace) WHERE (join_key IS NOT NULL);
CREATE INDEX tasks_by_namespace ON mcptasks.tasks USING btree (namespace_key, stage, created_at, id);
CREATE INDEX tasks_by_owner ON mcptasks.tasks USING btree (owner_key, stage, created_at, id);
CREATE INDEX tasks_by_owner_and_tool ON mcptasks.tasks USING btree (owner_tool_key, stage, created_at, id);
CREATE INDEX tasks_by_tool ON mcptasks.tasks USING btree (tool_key, stage, created_at, id);
CREATE INDEX tasks_due ON mcptasks.tasks USING btree (namespace, phase, due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX tasks_expiring ON mcptasks.tasks USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX tasks_wanting ON mcptasks.tasks USING btree (owner_tool_key, created_at, id) WHERE (place = 'wanted'::text);
CREATE CONSTRAINT TRIGGER forget AFTER DELETE ON mcptasks.tasks DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION mcptasks.forget_task();
