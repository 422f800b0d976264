-- Times are microseconds since the Unix epoch.
CREATE TABLE tasks (
	key        INTEGER PRIMARY KEY,
	namespace  TEXT NOT NULL,
	id         TEXT NOT NULL,
	owner      TEXT NOT NULL, -- '' if the task belongs to whoever holds its ID
	tool       TEXT NOT NULL,
	created_at INTEGER NOT NULL,
	phase      TEXT NOT NULL,
	epoch      INTEGER NOT NULL,
	version    INTEGER NOT NULL,
	status     TEXT NOT NULL,
	progress   REAL NOT NULL,
	total      REAL NOT NULL,
	updated_at INTEGER NOT NULL,
	due_at     INTEGER,          -- NULL is never
	retention  INTEGER NOT NULL, -- nanoseconds
	-- The long columns come last, so that reading the others skips their pages.
	message    TEXT NOT NULL,
	state      BLOB,
	outcome    BLOB
) STRICT;

CREATE UNIQUE INDEX tasks_by_id ON tasks (id, namespace);
CREATE INDEX tasks_by_age    ON tasks (namespace, created_at, id);
CREATE INDEX tasks_by_owner  ON tasks (namespace, owner, created_at, id) WHERE owner <> '';
CREATE INDEX tasks_by_phase  ON tasks (namespace, phase, created_at, id) WHERE phase <> 'ended';
CREATE INDEX tasks_by_due    ON tasks (namespace, due_at) WHERE phase <> 'ended';
CREATE INDEX tasks_by_expiry ON tasks (due_at) WHERE phase = 'ended';

CREATE TABLE journal (
	task     INTEGER NOT NULL, -- tasks.key
	position INTEGER NOT NULL, -- from 0, without gaps
	entry    BLOB,
	PRIMARY KEY (task, position)
) STRICT;

-- How many tasks have not ended, so that a quota costs one look-up.
CREATE TABLE unfinished (
	namespace TEXT NOT NULL,
	owner     TEXT NOT NULL, -- '' counts the whole namespace
	count     INTEGER NOT NULL,
	PRIMARY KEY (namespace, owner)
) STRICT, WITHOUT ROWID;

-- The latest writes, in order, for other processes to follow.
CREATE TABLE changes (
	seq       INTEGER PRIMARY KEY, -- without gaps; the last row is never deleted
	namespace TEXT NOT NULL,
	id        TEXT NOT NULL,
	phase     TEXT NOT NULL,
	epoch     INTEGER NOT NULL,
	version   INTEGER NOT NULL
) STRICT;
