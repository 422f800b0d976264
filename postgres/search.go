package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/mcptasks/mcptasks"
)

// arguments are those of a statement that is being put together.
type arguments []any

// add returns the placeholder of one more.
func (a *arguments) add(value any) string {
	*a = append(*a, value)
	return "$" + strconv.Itoa(len(*a))
}

// List implements [mcptasks.Store].
func (s *Store) List(ctx context.Context, q mcptasks.Query) ([]mcptasks.Record, error) {
	statement, args := listStatement(q)
	page, err := collect(ctx, s, toRecord, statement, args...)
	if err != nil {
		return nil, fmt.Errorf("postgres: listing tasks: %w", err)
	}
	return page, nil
}

// listStatement spells out only the conditions that q has, so that each shape
// of query is planned for its own index.
func listStatement(q mcptasks.Query) (statement string, args arguments) {
	param := args.add
	from, where := "mcptasks.tasks", unexpired
	switch {
	case q.Due:
		// OFFSET 0 keeps the planner from walking every task in order to find the few that are due.
		from = `(SELECT * FROM mcptasks.tasks
				WHERE namespace_key = ` + param(namespaceKey(q.Namespace)) + ` AND phase <> 'ended' AND due_at <= now()
			UNION ALL
			SELECT t.* FROM mcptasks.leases l,
				LATERAL (SELECT * FROM mcptasks.tasks WHERE id = l.id AND namespace = l.namespace OFFSET 0) t
				WHERE l.due_at <= now() AND l.namespace = ` + param(q.Namespace) + `
			OFFSET 0) due`
	case q.Owner == "":
		where += " AND namespace_key = " + param(namespaceKey(q.Namespace))
	}
	if q.Owner != "" {
		where += " AND owner_key = " + param(ownerKey(q.Namespace, q.Owner))
	}
	if len(q.Phases) > 0 {
		phases := column(q.Phases, func(phase mcptasks.Phase) string { return string(phase) })
		where += " AND phase = ANY (" + param(phases) + ")"
		if !slices.Contains(q.Phases, mcptasks.PhaseEnded) {
			where += " AND phase <> 'ended' AND namespace_key = " + param(namespaceKey(q.Namespace))
		}
	}
	if !q.AfterCreatedAt.IsZero() || q.AfterID != "" {
		where += " AND (created_at, id) > (" + param(q.AfterCreatedAt) + ", " + param(q.AfterID) + ")"
	}
	statement = "SELECT " + columns + " FROM " + from + " WHERE " + where + " ORDER BY created_at, id LIMIT " + param(q.Limit)
	return statement, args
}

// inIndexOrder makes the rest of a transaction read each range of an index in
// order and stop at its limit. The planner knows too little of these ranges, and
// might read a million rows to sort them.
const inIndexOrder = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_custom_plan', true)`

// Find implements [mcptasks.Catalog].
func (s *Store) Find(ctx context.Context, q mcptasks.Search) (page []mcptasks.Record, err error) {
	statement, args := findStatement(q)
	if q.Owed { // these are few, and have to be sorted
		page, err = collect(ctx, s, toRecord, statement, args...)
	} else {
		var batch pgx.Batch
		batch.Queue(inIndexOrder)
		batch.Queue(s.sql(statement), args...).Query(func(rows pgx.Rows) (err error) {
			page, err = pgx.CollectRows(rows, toRecord)
			return err
		})
		err = s.inTurn(ctx, func() error { return s.pool.SendBatch(ctx, &batch).Close() })
	}
	if err != nil {
		return nil, fmt.Errorf("postgres: finding tasks: %w", err)
	}
	return page, nil
}

// stage is a task's, as the indexes have it.
const stage = `mcptasks.stage(phase, status, stage_mark, tool_error) COLLATE "C"`

func findStatement(q mcptasks.Search) (statement string, args arguments) {
	param := args.add
	namespace := param(q.Namespace) + "::text"
	stages := column(q.Stages, func(stage mcptasks.Stage) string { return string(stage) })

	where, beyond, order := unexpired+" AND namespace = "+namespace, ">", "created_at, id"
	if q.NewestFirst {
		beyond, order = "<", "created_at DESC, id DESC"
	}
	if q.Owner != "" {
		where += " AND owner = " + param(q.Owner)
	}
	if !q.AfterCreatedAt.IsZero() || q.AfterID != "" {
		where += " AND (created_at, id) " + beyond + " (" + param(q.AfterCreatedAt) + ", " + param(q.AfterID) + ")"
	}
	page := " ORDER BY " + order + " LIMIT " + param(q.Limit)
	// kind selects by tool and stage, given how the stage is spelled.
	kind := func(stage string) (condition string) {
		if q.Tool != "" {
			condition += " AND tool = " + param(q.Tool)
		}
		if len(stages) > 0 {
			condition += " AND " + stage + " = ANY (" + param(stages) + ")"
		}
		return condition
	}

	var from string
	switch {
	case q.Owed:
		from = `(SELECT * FROM mcptasks.tasks WHERE owed AND phase = 'ended' AND coalesce(wake_at, '-infinity') <= now()
			AND hashtextextended(namespace, 0) = hashtextextended(` + namespace + `, 0) OFFSET 0) t WHERE ` + where + kind(stage)
	case q.Tool == "" && len(stages) == 0 && q.Owner == "":
		from = "mcptasks.tasks WHERE " + where + " AND namespace_key = " + param(namespaceKey(q.Namespace))
	case q.Tool == "" && len(stages) == 0:
		from = "mcptasks.tasks WHERE " + where + " AND owner_key = " + param(ownerKey(q.Namespace, q.Owner))
	default:
		// Each tool and stage that has tasks is one range of an index. This merges a page of each.
		scope, wanted := "hashtextextended(namespace, 0)", "hashtextextended("+namespace+", 0)"
		if q.Owner != "" {
			scope, wanted = "uuid_hash_extended(owner_key, 0)", "uuid_hash_extended("+param(ownerKey(q.Namespace, q.Owner))+", 0)"
			where += " AND owner_key IS NOT NULL"
		}
		from = `(SELECT tool AS of_tool, stage AS in_stage FROM mcptasks.count_stages(` + param(namespaceKey(q.Namespace)) + `)
				WHERE true` + kind("stage") + `) ranges,
			LATERAL (SELECT * FROM mcptasks.tasks WHERE ` + where + ` AND tool = of_tool AND ` + stage + ` = in_stage COLLATE "C"
				AND hashtextextended(tool, ` + scope + `) = hashtextextended(of_tool, ` + wanted + `)` + page + `) t`
	}
	return "SELECT " + columns + " FROM " + from + page, args
}
