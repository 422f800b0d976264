package driver

import "time"

// A Query selects one page of records for [Store.Find], in the order of CreatedAt and then
// of the bytes of ID. It is of one of three kinds: it has a Due, or a ShortID, or any mix of
// Owner, Tool and Stages. An empty field selects all.
type Query struct {
	Namespace string

	Owner, Tool string
	// Stages keeps only records in one of them.
	Stages []Stage

	// Due keeps only records whose DueAt is no more than Within after the store's time.
	Due    Due
	Within time.Duration

	// ShortID keeps only records whose ID begins with these [ShortIDBytes] bytes.
	ShortID string

	// NewestFirst reverses the order.
	NewestFirst bool
	// AfterCreatedAt and AfterID, unless both are zero, are where the page before ended. No
	// record need have them.
	AfterCreatedAt time.Time
	AfterID        string
	// Limit is the most records to return, at least 1.
	Limit int
}

// ShortIDBytes is the length of the ID prefix by which a store must find records; see [Query].
const ShortIDBytes = 8

// A Due says which of the records that are due a [Query] is for.
type Due int

// The kinds of [Due].
const (
	DueUnfinished Due = iota + 1 // those that are not in [PhaseEnded]
	DueEnded                     // those that are
)

// A Count is a number of records of one tool in one stage.
type Count struct {
	Tool  string
	Stage Stage
	// Minute is when they ended, in a count of endings.
	Minute time.Time
	Tasks  int
}
