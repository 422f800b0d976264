package postgres

import (
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

const defaultSchema = "mcptasks"

// schemaName matches the names that River accepts and SQL does not fold.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,45}$`)

// A schema is a store's own part of a database.
type schema struct{ name string }

// sql points a statement written for the default schema at this one.
func (s schema) sql(statement string) string {
	if s.name == defaultSchema {
		return statement
	}
	return strings.ReplaceAll(statement, defaultSchema+".", pgx.Identifier{s.name}.Sanitize()+".")
}

// channel names the notification channel of a namespace. Channels span the
// database, so it depends on the schema too.
func (s schema) channel(namespace string) string {
	return "mcptasks:" + key(s.name, namespace).String()
}
