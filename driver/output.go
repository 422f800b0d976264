package driver

// A Chunk is a piece of a task's output.
type Chunk struct {
	// Offset is where it begins in all that the task has written, and Size how much of that
	// it stands for, at least 1. Data may be longer, since it may be encrypted, but has at most 2 MiB.
	Offset, Size int64
	Data         []byte
}

// End is the offset after c.
func (c Chunk) End() int64 { return c.Offset + c.Size }

// A NewChunk is a [Chunk] on its way to a record; see [Store.AppendOutput].
type NewChunk struct {
	Chunk
	ID string
	// Epoch is that at which the writer held the record.
	Epoch int64
	// KeepFrom asks for the record's chunks that end at or before it to be deleted, in the
	// same write. It is never above Offset.
	KeepFrom int64
}

// An OutputPage is some of a record's output; see [Store.Output].
type OutputPage struct {
	Chunks []Chunk
	// Start is the Offset of the record's first chunk, and End the end of its last. Both are
	// 0 if it has none.
	Start, End int64
}
