package sqlite

import (
	"database/sql"
	"math"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
)

const (
	// withSecrets leaves out the tasks whose deletion has begun.
	withSecrets = "tasks CROSS JOIN secrets USING (slot)"

	rowColumns = `key, namespace, id, owner, tool, created_at, phase, stage, place, holder, due_at, expires_at, join_key,
		epoch, version, updated_at, content, secret`

	// rowOverhead is about what a task takes in the file beside its content and its pieces.
	rowOverhead = 500
)

// A row is a task as the table tasks has it.
type row struct {
	driver.Record
	key int64
	// owner is the digest of Owner.
	owner  string
	holder string
	secret secret
	// content is that column as it was last scanned or packed. Unpacking spoils all but its length.
	content []byte
}

// readRow returns the task that meets a condition, or [sql.ErrNoRows] if it is missing or has expired.
func readRow(tx *transaction, where string, args ...any) (row, error) {
	var r row
	if err := tx.scan(r.dest(), "SELECT "+rowColumns+" FROM "+withSecrets+" WHERE "+where, args...); err != nil {
		return row{}, err
	}
	if r.expired() {
		return row{}, sql.ErrNoRows
	}
	err := r.unpackContent()
	return r, err
}

// dest returns where to scan rowColumns. The rest of the record then needs unpackContent.
func (r *row) dest() []any {
	return []any{
		&r.key, &r.Namespace, &r.ID, &r.owner, &r.Tool, (*timeColumn)(&r.CreatedAt),
		(*string)(&r.Phase), (*string)(&r.Stage), (*string)(&r.Place), &r.holder,
		(*timeColumn)(&r.DueAt), (*timeColumn)(&r.ExpiresAt), &r.JoinKey,
		&r.Epoch, &r.Version, (*timeColumn)(&r.UpdatedAt), &r.content, &r.secret,
	}
}

// packContent sets content, which has all the fields that no statement needs.
func (r *row) packContent() {
	var owed int64
	if r.Owed {
		owed = 1
	}
	plain := make([]byte, 0, 128+len(r.Owner)+len(r.Message)+len(r.State))
	plain = packNumbers(plain, owed, int64(r.Retention), int64(math.Float64bits(r.Progress)), int64(math.Float64bits(r.Total)))
	plain = packTexts(plain, r.Owner, r.JoinCall, string(r.Status), r.Message)
	r.content = r.secret.encrypt(append(plain, r.State...))
}

// unpackContent is the reverse of packContent.
func (r *row) unpackContent() error {
	plain, err := r.secret.decrypt(r.content)
	if err != nil {
		return err
	}
	u := unpacker{rest: plain}
	r.Owed, r.Retention = u.number() != 0, time.Duration(u.number())
	r.Progress, r.Total = math.Float64frombits(uint64(u.number())), math.Float64frombits(uint64(u.number()))
	r.Owner, r.JoinCall, r.Status, r.Message = u.text(), u.text(), mcp.TaskStatus(u.text()), u.text()
	if len(u.rest) > 0 {
		r.State = u.rest
	}
	return u.err
}

// expired is called after the row is read, which may be newer than an earlier reading of the clock.
func (r *row) expired() bool { return r.Expired(now()) }
