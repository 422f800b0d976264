-- Times are microseconds since the Unix epoch, and NULL is never. An owner is a digest of its
-- name, or '' for a task that has none. The columns content and data are encrypted with their
-- task's secret, so that overwriting the secret erases them; secrets.go says why.

PRAGMA application_id = 0x4d435054; -- "MCPT"
PRAGMA user_version = 2;

CREATE TABLE tasks (
	key        INTEGER PRIMARY KEY,
	namespace  TEXT NOT NULL,
	id         TEXT NOT NULL,
	owner      TEXT NOT NULL,
	tool       TEXT NOT NULL,
	created_at INTEGER NOT NULL,
	slot       INTEGER,          -- secrets.slot, or NULL once the task's deletion has begun
	phase      TEXT NOT NULL,
	stage      TEXT NOT NULL,
	place      TEXT NOT NULL,
	holder     TEXT NOT NULL,    -- names the lock file of the process that has the lease, or is ''
	due_at     INTEGER,
	expires_at INTEGER,
	join_key   TEXT NOT NULL,
	epoch      INTEGER NOT NULL,
	version    INTEGER NOT NULL,
	updated_at INTEGER NOT NULL,
	content    BLOB NOT NULL     -- the owner's name, the message, the state and the rest; see packContent
) STRICT;

CREATE UNIQUE INDEX tasks_by_id       ON tasks (id, namespace);
CREATE UNIQUE INDEX tasks_by_join_key ON tasks (namespace, join_key) WHERE join_key <> '';
CREATE INDEX tasks_by_stage       ON tasks (namespace, tool, stage, created_at);
CREATE INDEX tasks_by_owner       ON tasks (namespace, owner, tool, stage, created_at) WHERE owner <> '';
CREATE INDEX tasks_in_line        ON tasks (namespace, tool, owner, created_at, id) WHERE place = 'wanted';
CREATE INDEX tasks_due_unfinished ON tasks (holder, namespace, due_at) WHERE due_at IS NOT NULL AND phase <> 'ended';
CREATE INDEX tasks_due_ended      ON tasks (namespace, due_at) WHERE due_at IS NOT NULL AND phase = 'ended';
CREATE INDEX tasks_by_expiry      ON tasks (expires_at) WHERE expires_at IS NOT NULL;

-- Rows are only added at the end and overwritten at the same size, so SQLite never moves one.
CREATE TABLE secrets (
	slot   INTEGER PRIMARY KEY,
	free   INTEGER NOT NULL,
	secret BLOB NOT NULL -- zeros while the slot is free
) STRICT;

CREATE INDEX secrets_free ON secrets (slot) WHERE free;

-- The next three tables hold a task's large parts, in pieces that are written once.

CREATE TABLE journal (
	task     INTEGER NOT NULL, -- tasks.key
	position INTEGER NOT NULL, -- from 0, without gaps
	data     BLOB NOT NULL,
	PRIMARY KEY (task, position)
) STRICT;

CREATE TABLE outcomes (
	task     INTEGER NOT NULL,
	position INTEGER NOT NULL, -- from 0, without gaps
	data     BLOB NOT NULL,
	PRIMARY KEY (task, position)
) STRICT;

CREATE TABLE output (
	task     INTEGER NOT NULL,
	position INTEGER NOT NULL, -- the chunk's offset
	size     INTEGER NOT NULL,
	data     BLOB NOT NULL,
	PRIMARY KEY (task, position)
) STRICT;

-- The next four tables hold totals, so that no call counts tasks. None has a row of zeros.

CREATE TABLE owners (
	namespace  TEXT NOT NULL,
	owner      TEXT NOT NULL, -- the row of '*' counts the unfinished tasks of all
	unfinished INTEGER NOT NULL,
	bytes      INTEGER NOT NULL,
	PRIMARY KEY (namespace, owner)
) STRICT, WITHOUT ROWID;

CREATE TABLE counts (
	namespace TEXT NOT NULL,
	tool      TEXT NOT NULL,
	stage     TEXT NOT NULL,
	tasks     INTEGER NOT NULL,
	PRIMARY KEY (namespace, tool, stage)
) STRICT, WITHOUT ROWID;

CREATE TABLE endings (
	minute    INTEGER NOT NULL, -- since the Unix epoch; a day of them is kept
	namespace TEXT NOT NULL,
	tool      TEXT NOT NULL,
	stage     TEXT NOT NULL,
	tasks     INTEGER NOT NULL,
	PRIMARY KEY (minute, namespace, tool, stage)
) STRICT, WITHOUT ROWID;

CREATE TABLE places (
	namespace TEXT NOT NULL,
	tool      TEXT NOT NULL,
	owner     TEXT NOT NULL, -- the row of '*' counts for all, and has the latest turn
	wanted    INTEGER NOT NULL,
	taken     INTEGER NOT NULL,
	turn      INTEGER NOT NULL,
	PRIMARY KEY (namespace, tool, owner)
) STRICT, WITHOUT ROWID;

CREATE INDEX places_in_turn ON places (namespace, tool, taken, turn) WHERE wanted > 0 AND owner <> '*';

-- The latest writes, for watchers to follow. A row has those of one transaction.
CREATE TABLE changes (
	last INTEGER PRIMARY KEY, -- how many there have ever been; the last row is never deleted
	list BLOB NOT NULL        -- see changeList
) STRICT;

CREATE TABLE processes (
	namespace  TEXT NOT NULL,
	name       TEXT NOT NULL,
	expires_at INTEGER NOT NULL,
	tools      TEXT NOT NULL, -- a JSON array
	PRIMARY KEY (namespace, name)
) STRICT;

-- Its one row gives a renewal that matches no lease something to write.
CREATE TABLE probes (count INTEGER NOT NULL) STRICT;

INSERT INTO probes VALUES (0);
