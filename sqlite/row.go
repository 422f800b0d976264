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
	// contentBytes is the length of the column content.
	contentBytes int
}

// A rowScanner receives rowColumns.
type rowScanner struct {
	scanned              row
	createdAt, updatedAt int64
	dueAt, expiresAt     sql.NullInt64
	content, secret      []byte
}

// dest returns where to scan rowColumns, and then some more.
func (s *rowScanner) dest(more ...any) []any {
	r := &s.scanned
	return append([]any{
		&r.key, &r.Namespace, &r.ID, &r.owner, &r.Tool, &s.createdAt,
		(*string)(&r.Phase), (*string)(&r.Stage), (*string)(&r.Place), &r.holder, &s.dueAt, &s.expiresAt, &r.JoinKey,
		&r.Epoch, &r.Version, &s.updatedAt, &s.content, &s.secret,
	}, more...)
}

// row returns what was scanned last. It may be called once for each scan.
func (s *rowScanner) row() (r row, err error) {
	r = s.scanned
	r.CreatedAt, r.UpdatedAt = time.UnixMicro(s.createdAt), time.UnixMicro(s.updatedAt)
	r.DueAt, r.ExpiresAt = timeOf(s.dueAt), timeOf(s.expiresAt)
	if r.secret, err = parseSecret(s.secret); err != nil {
		return r, err
	}
	return r, r.unpackContent(s.content)
}

// packContent returns the column content, which has all the fields that no statement needs.
func (r *row) packContent() []byte {
	var owed int64
	if r.Owed {
		owed = 1
	}
	plain := make([]byte, 0, 128+len(r.Owner)+len(r.Message)+len(r.State))
	plain = packNumbers(plain, owed, int64(r.Retention), int64(math.Float64bits(r.Progress)), int64(math.Float64bits(r.Total)))
	plain = packTexts(plain, r.Owner, r.JoinCall, string(r.Status), r.Message)
	content := r.secret.encrypt(append(plain, r.State...))
	r.contentBytes = len(content)
	return content
}

func (r *row) unpackContent(content []byte) error {
	r.contentBytes = len(content)
	plain, err := r.secret.decrypt(content)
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

// now is the store's clock, which all processes on a machine share.
func now() time.Time { return time.Now().Truncate(time.Microsecond) }

// expired is called after the row is read, which may be newer than an earlier reading of the clock.
func expired(expiresAt sql.NullInt64) bool {
	return expiresAt.Valid && expiresAt.Int64 <= now().UnixMicro()
}

// micros returns a time as a column has it.
func micros(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UnixMicro()
}

func timeOf(micros sql.NullInt64) time.Time {
	if !micros.Valid {
		return time.Time{}
	}
	return time.UnixMicro(micros.Int64)
}
