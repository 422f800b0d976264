package repo

import (
	"context"
	"fmt"
	"strconv"

	"github.com/mcptasks/mcptasks/driver"
)

// Output may hold any bytes, so unlike JSON it cannot show by itself whether it is sealed. A byte at
// the end of each chunk says so. This is a stored format.
const (
	chunkInClear byte = iota
	chunkSealed
)

// SealChunk makes a chunk of a task's output ready for the store. It may reuse the chunk's data.
func (r *Repo) SealChunk(id string, c driver.Chunk) driver.Chunk {
	if len(r.vault) == 0 {
		c.Data = append(c.Data, chunkInClear)
	} else {
		c.Data = append(r.vault.seal(r.Namespace, id, chunkPart(c), c.Data), chunkSealed)
	}
	return c
}

// chunkPart binds a chunk to its position.
func chunkPart(c driver.Chunk) string { return "output " + strconv.FormatInt(c.Offset, 10) }

// OpenChunk undoes SealChunk.
func (r *Repo) OpenChunk(id string, c driver.Chunk) (_ driver.Chunk, err error) {
	if last := len(c.Data) - 1; last > 0 && c.Data[last] == chunkSealed {
		c.Data, err = r.vault.open(r.Namespace, id, chunkPart(c), c.Data[:last])
	} else {
		c.Data = c.Data[:max(last, 0)]
	}
	if err == nil && int64(len(c.Data)) < c.Size {
		err = fmt.Errorf("a chunk of the output of task %s has been cut short", id)
	}
	return c, err
}

// AppendOutput stores chunks that have been sealed.
func (r *Repo) AppendOutput(ctx context.Context, chunks []driver.NewChunk) error {
	return r.do(ctx, "store output", Timeout, func(ctx context.Context) error { return r.store.AppendOutput(ctx, r.Namespace, chunks) })
}

// Output is [driver.Store.Output], with the chunks opened.
func (r *Repo) Output(ctx context.Context, id string, offset int64, maxBytes int) (driver.OutputPage, error) {
	return callStore(ctx, r, "read output", Timeout, func(ctx context.Context) (driver.OutputPage, error) {
		page, err := r.store.Output(ctx, r.Namespace, id, offset, maxBytes)
		for i := 0; err == nil && i < len(page.Chunks); i++ {
			page.Chunks[i], err = r.OpenChunk(id, page.Chunks[i])
		}
		if err != nil {
			return driver.OutputPage{}, err
		}
		return page, nil
	})
}
