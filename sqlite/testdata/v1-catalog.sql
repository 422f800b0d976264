-- A release that knows only v1.sql may share the file, so all that is added here
-- is kept right by triggers, which run for its writes too.

-- One row for each of these scripts that the file has had.
CREATE TABLE additions (
	number INTEGER PRIMARY KEY, -- from 1
	oldest INTEGER NOT NULL     -- a program that knows fewer additions must not use the file
) STRICT;

INSERT INTO additions VALUES (1, 0);

-- Its one row is about the file itself.
CREATE TABLE housekeeping (
	litter INTEGER NOT NULL, -- writes that did not zero what they freed, since the last VACUUM
	probes INTEGER NOT NULL  -- renewals that had nothing else to write
) STRICT;

INSERT INTO housekeeping SELECT count(*), 0 FROM changes;

-- One row for each row of tasks. New columns there would lie behind the outcome,
-- and reading them would read all its pages. A release that knows this table writes
-- it before tasks, and the three triggers named unmarked stand in for one that does not.
CREATE TABLE marks (
	task       INTEGER PRIMARY KEY, -- tasks.key
	namespace  TEXT NOT NULL,
	id         TEXT NOT NULL,
	owner      TEXT NOT NULL,
	tool       TEXT NOT NULL,
	created_at INTEGER NOT NULL,
	version    INTEGER NOT NULL, -- that of the task
	bytes      INTEGER NOT NULL, -- about the size of the task, without its journal
	stage      TEXT NOT NULL,    -- the mark, or else derived
	ended_at   INTEGER,          -- NULL until it ends
	holder     TEXT,             -- NULL unless it is held; '' if the holder has no lock
	mark       TEXT NOT NULL DEFAULT '',
	wake_at    INTEGER NOT NULL DEFAULT 0,
	join_key   TEXT NOT NULL DEFAULT '',
	join_call  TEXT NOT NULL DEFAULT '',
	owed       INTEGER NOT NULL DEFAULT 0
) STRICT;

-- What marks says of a task that a release without marks has written.
CREATE VIEW unmarked AS SELECT
	key, namespace, id, owner, tool, created_at, version,
	800 + octet_length(message) + coalesce(length(state), 0) + coalesce(length(outcome), 0) AS bytes,
	CASE
		WHEN phase <> 'ended' AND status = 'input_required' THEN 'waiting'
		WHEN phase = 'held' THEN 'running'
		WHEN phase <> 'ended' THEN phase
		WHEN status = 'cancelled' THEN 'cancelled'
		WHEN status <> 'completed' THEN 'failed'
		WHEN substr(state, 1, 17) = CAST('{"toolError":true' AS BLOB) THEN 'tool_error'
		ELSE 'succeeded'
	END AS stage,
	iif(phase = 'ended', updated_at, NULL) AS ended_at,
	iif(phase = 'held', '', NULL) AS holder
FROM tasks;

INSERT INTO marks (task, namespace, id, owner, tool, created_at, version, bytes, stage, ended_at, holder)
SELECT * FROM unmarked;

CREATE INDEX marks_by_stage ON marks (namespace, tool, stage, created_at, id);
CREATE INDEX marks_by_owner ON marks (namespace, owner, tool, stage, created_at, id) WHERE owner <> '';
CREATE INDEX marks_held     ON marks (namespace, tool, owner, holder) WHERE holder IS NOT NULL;
CREATE INDEX marks_owed     ON marks (namespace, wake_at) WHERE owed AND ended_at IS NOT NULL;
CREATE UNIQUE INDEX marks_by_key ON marks (namespace, join_key) WHERE join_key <> '';

CREATE TRIGGER unmarked_insert AFTER INSERT ON tasks
WHEN NOT EXISTS (SELECT 1 FROM marks WHERE task = new.key) BEGIN
	INSERT INTO marks (task, namespace, id, owner, tool, created_at, version, bytes, stage, ended_at, holder)
	SELECT * FROM unmarked WHERE key = new.key;
	UPDATE housekeeping SET litter = litter + 1;
END;

CREATE TRIGGER unmarked_update AFTER UPDATE OF version ON tasks
WHEN new.version <> (SELECT version FROM marks WHERE task = new.key) BEGIN
	UPDATE marks SET mark = '', wake_at = 0, (version, bytes, stage, ended_at, holder) = (
		SELECT version, bytes, stage, ended_at,
			iif(old.phase = new.phase AND old.epoch = new.epoch, marks.holder, holder)
		FROM unmarked WHERE key = new.key)
	WHERE task = new.key;
	UPDATE housekeeping SET litter = litter + 1;
END;

CREATE TRIGGER unmarked_delete AFTER DELETE ON tasks
WHEN EXISTS (SELECT 1 FROM marks WHERE task = old.key) BEGIN
	DELETE FROM marks WHERE task = old.key;
	UPDATE housekeeping SET litter = litter + 1;
END;

-- How many tasks there are of each tool in each stage, without zeros.
CREATE TABLE counts (
	namespace TEXT NOT NULL,
	tool      TEXT NOT NULL,
	stage     TEXT NOT NULL,
	tasks     INTEGER NOT NULL,
	PRIMARY KEY (namespace, tool, stage)
) STRICT, WITHOUT ROWID;

INSERT INTO counts SELECT namespace, tool, stage, count(*) FROM marks GROUP BY 1, 2, 3;

-- How many tasks ended in each minute of the day before the latest ending.
CREATE TABLE endings (
	minute    INTEGER NOT NULL, -- since the Unix epoch
	namespace TEXT NOT NULL,
	tool      TEXT NOT NULL,
	stage     TEXT NOT NULL,
	tasks     INTEGER NOT NULL,
	PRIMARY KEY (minute, namespace, tool, stage)
) STRICT, WITHOUT ROWID;

INSERT INTO endings SELECT ended_at / 60000000, namespace, tool, stage, count(*) FROM marks
WHERE ended_at >= (SELECT max(ended_at) FROM marks) - 1441 * 60000000 GROUP BY 1, 2, 3, 4;

CREATE TRIGGER ending_inserted AFTER INSERT ON endings BEGIN
	DELETE FROM endings WHERE minute < new.minute - 1440;
END;

-- The bytes of each owner's tasks and journals, without zeros.
CREATE TABLE usage (
	namespace TEXT NOT NULL,
	owner     TEXT NOT NULL,
	bytes     INTEGER NOT NULL,
	PRIMARY KEY (namespace, owner)
) STRICT, WITHOUT ROWID;

INSERT INTO usage SELECT namespace, owner,
	sum(bytes + (SELECT coalesce(sum(length(entry)), 0) FROM journal WHERE task = marks.task))
FROM marks GROUP BY 1, 2;

CREATE TRIGGER marks_inserted AFTER INSERT ON marks BEGIN
	INSERT INTO counts VALUES (new.namespace, new.tool, new.stage, 1) ON CONFLICT DO UPDATE SET tasks = tasks + 1;
	INSERT INTO usage VALUES (new.namespace, new.owner, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
END;

CREATE TRIGGER marks_inserted_ended AFTER INSERT ON marks WHEN new.ended_at IS NOT NULL BEGIN
	INSERT INTO endings VALUES (new.ended_at / 60000000, new.namespace, new.tool, new.stage, 1)
	ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;

CREATE TRIGGER marks_ended AFTER UPDATE OF ended_at ON marks WHEN old.ended_at IS NULL AND new.ended_at IS NOT NULL BEGIN
	INSERT INTO endings VALUES (new.ended_at / 60000000, new.namespace, new.tool, new.stage, 1)
	ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;

CREATE TRIGGER marks_restaged AFTER UPDATE OF stage ON marks WHEN old.stage <> new.stage BEGIN
	INSERT INTO counts VALUES (new.namespace, new.tool, new.stage, 1) ON CONFLICT DO UPDATE SET tasks = tasks + 1;
	DELETE FROM counts WHERE namespace = old.namespace AND tool = old.tool AND stage = old.stage AND tasks = 1;
	UPDATE counts SET tasks = tasks - 1 WHERE namespace = old.namespace AND tool = old.tool AND stage = old.stage;
END;

CREATE TRIGGER marks_resized AFTER UPDATE OF bytes ON marks WHEN old.bytes <> new.bytes BEGIN
	UPDATE usage SET bytes = bytes + new.bytes - old.bytes WHERE namespace = old.namespace AND owner = old.owner;
END;

CREATE TRIGGER marks_deleted AFTER DELETE ON marks BEGIN
	DELETE FROM counts WHERE namespace = old.namespace AND tool = old.tool AND stage = old.stage AND tasks = 1;
	UPDATE counts SET tasks = tasks - 1 WHERE namespace = old.namespace AND tool = old.tool AND stage = old.stage;
	DELETE FROM usage WHERE namespace = old.namespace AND owner = old.owner AND bytes = old.bytes;
	UPDATE usage SET bytes = bytes - old.bytes WHERE namespace = old.namespace AND owner = old.owner;
END;

-- Every release writes a journal after its task, and deletes it before.
CREATE TRIGGER entry_inserted AFTER INSERT ON journal BEGIN
	UPDATE usage SET bytes = bytes + coalesce(length(new.entry), 0)
	WHERE (namespace, owner) = (SELECT namespace, owner FROM marks WHERE task = new.task);
END;

CREATE TRIGGER entry_deleted AFTER DELETE ON journal BEGIN
	UPDATE usage SET bytes = bytes - coalesce(length(old.entry), 0)
	WHERE (namespace, owner) = (SELECT namespace, owner FROM marks WHERE task = old.task);
END;
