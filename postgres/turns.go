package postgres

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mcptasks/mcptasks/driver"
)

// turns has the next turn of each owner and tool in a batch, by their key.
//
// River hands out jobs in the order of their scheduled times. A job's is not a real time but its
// turn, counted in microseconds from 1970. An owner's first task gets the turn after the one
// that is being served, and each further task the turn after that owner's last. So a backlog
// stretches into later turns, and the tasks of other owners fall in between. This is known as
// start-time fair queueing.
type turns map[pgtype.UUID]*turn

type turn struct{ last, stride int64 }

var turnTable = newTable(1, countColumns[1:4]...)

// This returns, for each owner and tool, the later of the turn being served and the owner's last.
//
// The turn being served is the lowest of the tool's. If the tool has none, it is the lowest of the
// namespace's, or where the workers that have the tool have got to, since workers with other tools
// advance at another pace. The same goes if all those workers have the tool of the namespace's first
// task too, since the tool's lowest may then be far ahead of them, as when a backlog has been cancelled.
// Turns only rise, even when the queue is empty, so River's jobs lie in its table in about the order
// in which it reads them, and no search here goes back over the turns reached.
//
// It also counts the other tools among the owner's next tasks. The owner's turns are that much
// further apart, so that spreading a backlog over many tools gains nothing.
const readLastTurns = `
	WITH workers AS NOT MATERIALIZED (
		SELECT turn, tool_keys FROM mcptasks.workers WHERE namespace_key = $1 AND expires_at > now()
	), before AS MATERIALIZED (
		SELECT coalesce((SELECT turn FROM mcptasks.turns_reached WHERE namespace_key = $1 ORDER BY 1 DESC LIMIT 1), 0) AS reached
	), head AS MATERIALIZED (
		SELECT coalesce(turn, greatest(reached + 1, (SELECT max(turn) FROM workers))) AS lowest, tool_key AS first_tool FROM before
		LEFT JOIN LATERAL (SELECT turn, tool_key FROM mcptasks.queue WHERE namespace_key = $1 AND turn >= reached ORDER BY 1 LIMIT 1) q ON true
	), noted AS (
		INSERT INTO mcptasks.turns_reached (namespace_key, turn) SELECT $1, lowest FROM head, before WHERE lowest > reached
	)
	SELECT n, greatest(
		(SELECT CASE WHEN of_tool IS NULL OR have_first THEN least(of_tool, greatest(lowest, of_workers)) ELSE of_tool END FROM
			(SELECT (SELECT turn FROM mcptasks.queue WHERE tool_key = r.tool_key AND turn >= lowest ORDER BY 1 LIMIT 1) OFFSET 0) t (of_tool),
			(SELECT max(turn), bool_and(first_tool = ANY (tool_keys)) FROM workers WHERE r.tool_key = ANY (tool_keys)) w (of_workers, have_first)),
		(SELECT turn FROM mcptasks.queue WHERE owner_tool_key = r.owner_tool_key AND turn >= lowest ORDER BY 1 DESC LIMIT 1)
	), (
		SELECT count(DISTINCT tool_key) FILTER (WHERE tool_key <> r.tool_key)
		FROM (SELECT tool_key FROM mcptasks.queue WHERE owner_key = r.owner_key AND turn >= lowest ORDER BY turn LIMIT 100) next_tasks
	) FROM {batch}, head`

// readTurns adds the statement that fills in the turns for the tasks that a batch queues.
func readTurns(t *transaction, batch []*write) turns {
	all := turns{}
	firsts := slices.DeleteFunc(slices.Clone(batch), func(r *write) bool {
		if r.Phase != driver.PhaseQueued || all[r.ownerToolKey] != nil {
			return true
		}
		all[r.ownerToolKey] = &turn{}
		return false
	})
	if len(firsts) > 0 {
		var n, last, otherTools int64
		turnTable.add(t, readLastTurns, firsts, firsts[0].namespaceKey).
			each([]any{&n, &last, &otherTools}, func() { *all[firsts[n-1].ownerToolKey] = turn{last, 1 + otherTools} })
	}
	return all
}

// next returns the job for a task.
func (all turns) next(r *write) *job {
	t := all[r.ownerToolKey]
	t.last += t.stride
	return &job{keys: r.keys, namespace: r.Namespace, id: r.ID, turn: t.last, offers: 1}
}
