package sqlite

import (
	"fmt"
	"time"
)

// now is the store's clock, which all processes on a machine share.
func now() time.Time { return time.Now().Truncate(time.Microsecond) }

// micros returns a time as a column has it.
func micros(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UnixMicro()
}

// A timeColumn scans what micros returns.
type timeColumn time.Time

// Scan implements [sql.Scanner].
func (t *timeColumn) Scan(column any) error {
	switch column := column.(type) {
	case nil:
		*t = timeColumn{}
	case int64:
		*t = timeColumn(time.UnixMicro(column))
	default:
		return fmt.Errorf("a time is damaged: it is a %T", column)
	}
	return nil
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// firstMinuteKept is the first that lies wholly in the last 24 hours.
func firstMinuteKept() int64 { return minuteOf(now().Add(-24*time.Hour)) + 1 }
