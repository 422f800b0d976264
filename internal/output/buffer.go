// Package output carries what a handler prints to the store, and reads it back as text.
//
// A task's output is a stream of bytes, stored as they were written, in chunks beside its journal.
// A position is a count of those bytes, and so means the same on every replica. A [Buffer] takes one
// attempt's writes without waiting. The process's one [Flusher] stores the chunks of all buffers
// together, and keeps on disk what the store is too slow for. [Read] makes valid text of a part.
package output

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// chunkBytes is the most output in a chunk, and bookmarkRoom is enough for what usually follows that.
const chunkBytes, bookmarkRoom = 256 << 10, 1 << 10

// A bookmark follows the bytes in each chunk of a resumable task, and tells a later attempt where
// the writers had got to. Its JSON is a stored format.
type bookmark struct {
	// After is the key of the handler's last journal entry, and Since the position at that entry.
	After string `json:"after,omitempty"`
	Since int64  `json:"since,omitempty"`
	// Sources holds how much has been taken of each [Relay].
	Sources map[string]int64 `json:"sources,omitempty"`
}

// A Buffer holds one attempt's output until it is stored. It may be used concurrently.
type Buffer struct {
	flusher *Flusher
	id      string
	// epoch is that of the attempt's lease, and 0 until there is a task.
	epoch     func() int64
	resumable bool

	mu sync.Mutex
	// open is the chunk that is being filled, which ends at end, and full those before it.
	open []byte
	end  int64
	full []*chunk
	mark bookmark
	// echo is what the attempt before wrote after its last journal entry, and this one has yet to.
	echo []byte
	// earlier is the last of what all attempts before wrote.
	earlier []byte
	closed  bool
	// advanced is closed when a chunk has been stored, and made by whoever waits for that.
	advanced chan struct{}
}

// A chunk is ready for the store. Its data is nil while that is in the spill file.
type chunk struct {
	driver.Chunk
	spilled extent
}

// NewBuffer returns one for a task that has no output yet.
func (f *Flusher) NewBuffer(id string, resumable bool, epoch func() int64) *Buffer {
	return &Buffer{flusher: f, id: id, epoch: epoch, resumable: resumable}
}

// Resume makes the buffer go on from what earlier attempts stored. It must come before any write.
func (b *Buffer) Resume(ctx context.Context) error {
	read := func(from int64, maxBytes int) (driver.OutputPage, error) {
		return repo.Retry(ctx, func() (driver.OutputPage, error) { return b.flusher.repo.Output(ctx, b.id, from, maxBytes) })
	}
	page, err := read(0, 0)
	if err != nil || page.End == 0 {
		return err
	}
	if page, err = read(page.End-1, 1); err != nil || len(page.Chunks) == 0 {
		return err
	}
	last := page.Chunks[0]
	_ = json.Unmarshal(last.Data[last.Size:], &b.mark) // it is left out when it says nothing
	b.end = last.End()
	page, err = read(b.mark.Since, chunkBytes)
	if part := partOf(page, b.mark.Since, chunkBytes); part.Start == b.mark.Since {
		b.echo = part.raw
	}
	if from := max(b.end-chunkBytes, 0); err == nil {
		page, err = read(from, chunkBytes)
		b.earlier = partOf(page, from, chunkBytes).raw
	}
	return err
}

// TakeRepeat reports whether the last of what earlier attempts stored has some text. Each stored
// byte is found only once.
func (b *Buffer) TakeRepeat(text []byte) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := bytes.Index(b.earlier, text)
	if i >= 0 {
		b.earlier = slices.Delete(b.earlier, i, i+len(text))
	}
	return i >= 0
}

// CaughtUp says that TakeRepeat is no longer needed.
func (b *Buffer) CaughtUp() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.earlier = nil
}

// Write takes output that comes after a journal entry. What only repeats the attempt before is left out.
func (b *Buffer) Write(p []byte, after string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if after != b.mark.After {
		b.mark.After, b.mark.Since, b.echo = after, b.end, nil
	}
	n := min(len(p), len(b.echo))
	if bytes.Equal(p[:n], b.echo[:n]) {
		p, b.echo = p[n:], b.echo[n:]
	} else {
		b.echo = nil
	}
	b.add(p, "")
}

func (b *Buffer) add(p []byte, source string) {
	size := int(min(chunkBytes, b.flusher.limit/4+1))
	for len(p) > 0 && !b.closed {
		n := min(len(p), size-len(b.open))
		b.open, b.end, p = append(b.open, p[:n]...), b.end+int64(n), p[n:]
		if source != "" {
			b.mark.Sources[source] += int64(n)
		}
		if len(b.open) == size {
			b.cut(true)
			if b.open == nil { // a flood would otherwise copy each chunk many times as it grows
				b.open = make([]byte, 0, size+bookmarkRoom)
			}
		}
		b.schedule(len(b.full) > 0)
	}
}

// cut closes the open chunk, if there is one. Only a chunk that has to wait may spill.
func (b *Buffer) cut(maySpill bool) {
	f, size, data := b.flusher, int64(len(b.open)), b.open
	b.open = nil
	if size == 0 {
		return
	}
	if cap(data) > 2*len(data)+bookmarkRoom { // the memory store would keep all of it
		data = bytes.Clone(data)
	}
	if b.resumable && (b.mark.After != "" || len(b.mark.Sources) > 0) {
		data = append(data, wire.Encode(b.mark)...)
	}
	c := &chunk{Chunk: f.repo.SealChunk(b.id, driver.Chunk{Offset: b.end - size, Size: size, Data: data})}
	b.full = append(b.full, c)
	if kept := f.spill.keep(c, maySpill); !kept {
		b.full = b.full[:len(b.full)-1]
	}
	if c.Data == nil {
		b.open = data[:0]
	}
	for len(b.full) > 0 && b.full[0].End() <= b.end-f.limit {
		b.dropFirst()
	}
}

func (b *Buffer) dropFirst() {
	b.flusher.spill.release(b.full[0])
	b.full[0] = nil
	b.full = b.full[1:]
	if b.advanced != nil {
		close(b.advanced)
		b.advanced = nil
	}
}

// unstored is the position from which the store lacks the output.
func (b *Buffer) unstored() int64 {
	if len(b.full) > 0 {
		return b.full[0].Offset
	}
	return b.end - int64(len(b.open))
}

func (b *Buffer) schedule(soon bool) {
	if b.unstored() < b.end && b.epoch() != 0 {
		b.flusher.schedule(b, soon)
	}
}

// Begin starts to store the output, now that there is a task.
func (b *Buffer) Begin() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.schedule(true)
}

// next returns the first chunk to store, which stays the same until stored is called.
func (b *Buffer) next() (_ driver.NewChunk, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.full) == 0 {
		b.cut(false)
	}
	for len(b.full) > 0 {
		if c, ok := b.flusher.spill.load(b.full[0]); ok {
			return driver.NewChunk{Chunk: c, ID: b.id, Epoch: b.epoch(), KeepFrom: min(max(c.End()-b.flusher.limit, 0), c.Offset)}, true
		}
		b.dropFirst()
	}
	return driver.NewChunk{}, false
}

func (b *Buffer) stored(c driver.NewChunk) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.full) > 0 && b.full[0].Offset == c.Offset {
		b.dropFirst()
	}
	b.schedule(len(b.full) > 0)
}

// Flush returns once all that has been written is stored, or ctx has ended. It does nothing while there is no task.
func (b *Buffer) Flush(ctx context.Context) { b.await(ctx, b.Size()) }

// await returns once the store has the output up to a position.
func (b *Buffer) await(ctx context.Context, position int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unstored() < position && b.epoch() != 0 && !b.closed && ctx.Err() == nil && b.flusher.repo.Life.Alive.Err() == nil {
		b.schedule(true)
		if b.advanced == nil {
			b.advanced = make(chan struct{})
		}
		advanced := b.advanced
		b.mu.Unlock()
		async.Sleep(ctx, time.Second, advanced)
		b.mu.Lock()
	}
}

// Size returns how much has been written.
func (b *Buffer) Size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end
}

// Close ends the buffer of a call that has not become a task, and returns the last of its output.
func (b *Buffer) Close() Part {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cut(false)
	page := driver.OutputPage{End: b.end}
	for b.closed = true; len(b.full) > 0; b.dropFirst() {
		if b.full[0].End() > b.end-chunkBytes {
			c, _ := b.flusher.spill.load(b.full[0])
			if c, err := b.flusher.repo.OpenChunk(b.id, c); err == nil {
				page.Chunks = append(page.Chunks, c)
			}
		}
	}
	return partOf(page, 0, 2*chunkBytes)
}

// A Relay adds the bytes of a source that outlives attempts, such as a file, each exactly once.
// Unlike a handler's writes it waits for the store, since the source keeps what it has not taken.
type Relay struct {
	buffer *Buffer
	name   string
}

// Relay returns that of a source, which has the same name in each attempt.
func (b *Buffer) Relay(name string) Relay {
	b.mu.Lock()
	defer b.mu.Unlock()
	lazymap.Put(&b.mark.Sources, name, b.mark.Sources[name])
	return Relay{b, name}
}

// Forget is for a source of which no attempt will take more.
func (b *Buffer) Forget(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.mark.Sources, name)
}

// Taken returns how much of the source has been added or skipped, by any attempt.
func (r Relay) Taken() int64 {
	r.buffer.mu.Lock()
	defer r.buffer.mu.Unlock()
	return r.buffer.mark.Sources[r.name]
}

// Limit returns how much output a task keeps, so that more than that can be skipped.
func (r Relay) Limit() int64 { return r.buffer.flusher.limit }

// Add takes the source's next bytes, and returns when there is room for more or ctx has ended.
func (r Relay) Add(ctx context.Context, p []byte) {
	b := r.buffer
	b.mu.Lock()
	if _, known := b.mark.Sources[r.name]; known {
		b.add(p, r.name)
	}
	b.mu.Unlock()
	b.await(ctx, b.Size()-memoryBytes/2)
}

// Skip passes over the source's next n bytes, which readers are told were dropped.
func (r Relay) Skip(n int64) {
	b := r.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cut(true)
	b.end += n
	b.mark.Sources[r.name] += n
}
