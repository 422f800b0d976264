-- This sets aside the tables of a file of version 1, and drops all else. The first release had no
-- catalog, which is the table marks and most of what is dropped here, so its files get an empty one.

DROP TRIGGER IF EXISTS unmarked_insert;
DROP TRIGGER IF EXISTS unmarked_update;
DROP TRIGGER IF EXISTS unmarked_delete;
DROP TRIGGER IF EXISTS ending_inserted;
DROP TRIGGER IF EXISTS marks_inserted;
DROP TRIGGER IF EXISTS marks_inserted_ended;
DROP TRIGGER IF EXISTS marks_ended;
DROP TRIGGER IF EXISTS marks_restaged;
DROP TRIGGER IF EXISTS marks_resized;
DROP TRIGGER IF EXISTS marks_deleted;
DROP TRIGGER IF EXISTS entry_inserted;
DROP TRIGGER IF EXISTS entry_deleted;
DROP VIEW IF EXISTS unmarked;

DROP INDEX tasks_by_id;
DROP INDEX tasks_by_age;
DROP INDEX tasks_by_owner;
DROP INDEX tasks_by_phase;
DROP INDEX tasks_by_due;
DROP INDEX tasks_by_expiry;
DROP INDEX IF EXISTS marks_by_stage;
DROP INDEX IF EXISTS marks_by_owner;
DROP INDEX IF EXISTS marks_held;
DROP INDEX IF EXISTS marks_owed;
DROP INDEX IF EXISTS marks_by_key;

DROP TABLE unfinished;
DROP TABLE changes;
DROP TABLE IF EXISTS additions;
DROP TABLE IF EXISTS housekeeping;
DROP TABLE IF EXISTS counts;
DROP TABLE IF EXISTS usage;

CREATE TABLE IF NOT EXISTS marks (task INTEGER PRIMARY KEY, stage, holder, wake_at, join_key, join_call, owed);
CREATE TABLE IF NOT EXISTS endings (minute, namespace, tool, stage, tasks);

ALTER TABLE tasks RENAME TO old_tasks;
ALTER TABLE marks RENAME TO old_marks;
ALTER TABLE journal RENAME TO old_journal;
ALTER TABLE endings RENAME TO old_endings;
