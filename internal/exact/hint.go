package exact

import (
	"errors"
	"time"
)

// A Hint is an error that says whether and when to try again. Its fields are exported so that
// they are replayed.
type Hint struct {
	Err       error         `json:"-"`
	Permanent bool          `json:"permanent,omitempty"`
	Delay     time.Duration `json:"delay,omitempty"`
}

// hintName is what journals call the type, wherever it is declared.
const hintName = "github.com/mcptasks/mcptasks.retryHint"

func (h *Hint) Error() string { return h.Err.Error() }
func (h *Hint) Unwrap() error { return h.Err }

// Permanent marks an error as not worth another try. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &Hint{Err: err, Permanent: true}
}

// HintIn returns the outermost hint in an error, or the zero one.
func HintIn(err error) Hint {
	found := &Hint{}
	errors.As(err, &found)
	return *found
}
