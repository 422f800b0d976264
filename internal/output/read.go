package output

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// PageBytes is how much a program is given at a time.
const PageBytes = 1 << 20

// LineCost is what a line break counts for in a budget, since some hosts cut a result by its lines.
const LineCost = 16

// A Part is a stretch of a task's output, or of any other text, with no character cut in two.
type Part struct {
	// Start is the position of its first byte, and Total that after the last byte of all.
	Start, Total int64
	// first is the earliest position that is kept, and found that at which a read found the next byte.
	first, found int64
	raw          []byte
}

// End is the position after the part.
func (p Part) End() int64 { return p.Start + int64(len(p.raw)) }

// Dropped returns how many bytes from a position, from which the part was read, are no longer kept.
func (p Part) Dropped(from int64) int64 { return max(p.found-from, 0) }

// First is the earliest position that is kept.
func (p Part) First() int64 { return p.first }

// Text returns it with U+FFFD in place of what is not UTF-8.
func (p Part) Text() string { return strings.ToValidUTF8(string(p.raw), "\uFFFD") }

// Of returns all of a text from a position as a part.
func Of(text string, from int64) Part {
	from = min(from, int64(len(text)))
	return Part{Start: from, Total: int64(len(text)), raw: []byte(text[from:min(len(text), int(from)+chunkBytes)])}.trim(true)
}

// Read returns up to maxBytes of a task's output, from a position or else the next that is kept.
// A negative position counts back from the end.
func Read(ctx context.Context, r *repo.Repo, t *task.Task, from int64, maxBytes int) (Part, error) {
	if from < 0 {
		bounds, err := r.Output(ctx, t.ID, 0, 0)
		if err != nil {
			return Part{}, err
		}
		from = max(bounds.End+from, 0)
	}
	page, err := r.Output(ctx, t.ID, from, maxBytes)
	part := partOf(page, from, maxBytes)
	return part.trim(t.Ended() && part.End() == part.Total || part.End() < part.Total && len(part.raw) < utf8.UTFMax), err
}

// Newest is like Read, but if there is more than maxBytes it returns the last.
func Newest(ctx context.Context, r *repo.Repo, t *task.Task, from int64, maxBytes int) (Part, error) {
	part, err := Read(ctx, r, t, from, maxBytes)
	if err == nil && part.Total-part.End() >= utf8.UTFMax {
		return Read(ctx, r, t, max(part.Total-int64(maxBytes), part.End()), maxBytes)
	}
	return part, err
}

// partOf returns the bytes of a page from a position, as far as they follow each other.
func partOf(page driver.OutputPage, from int64, maxBytes int) Part {
	p := Part{Start: min(from, page.End), Total: page.End, first: page.Start}
	for i, c := range page.Chunks {
		if i == 0 {
			p.Start = max(from, c.Offset)
			p.found = p.Start
		} else if c.Offset != p.End() {
			break
		}
		data := c.Data[p.End()-c.Offset : c.Size]
		p.raw = append(p.raw, data[:min(len(data), maxBytes-len(p.raw))]...)
	}
	return p
}

// trim leaves out the pieces of characters at both ends. One at the end stays if no more is to come of it.
func (p Part) trim(final bool) Part {
	for i := 1; i < utf8.UTFMax && p.Start > 0 && len(p.raw) > 0 && !utf8.RuneStart(p.raw[0]); i++ {
		p.Start, p.raw = p.Start+1, p.raw[1:]
	}
	for i := len(p.raw) - 1; !final && i >= max(len(p.raw)-utf8.UTFMax+1, 0); i-- {
		if utf8.RuneStart(p.raw[i]) {
			if !utf8.FullRune(p.raw[i:]) {
				p.raw = p.raw[:i]
			}
			break
		}
	}
	return p
}

// Head returns as much of the beginning as fits a budget, which counts about as JSON would, and a
// line break as LineCost. It cuts between lines if that costs little.
func (p Part) Head(budget int) Part {
	n := fitting(slices.All(p.raw), budget)
	if n == len(p.raw) {
		return p
	}
	if line := bytes.LastIndexByte(p.raw[:n], '\n'); line >= n-n/16 {
		n = line + 1
	}
	p.raw = p.raw[:n]
	return p.trim(false)
}

// Tail is like Head for the end.
func (p Part) Tail(budget int) Part {
	n := fitting(slices.Backward(p.raw), budget)
	cut := len(p.raw) - n
	if cut == 0 {
		return p
	}
	if line := bytes.IndexByte(p.raw[cut-1:], '\n'); line >= 0 && line <= n/16 {
		cut += line
	}
	p.Start, p.raw = p.Start+int64(cut), p.raw[cut:]
	return p.trim(true)
}

func fitting(data iter.Seq2[int, byte], budget int) (n int) {
	for _, b := range data {
		switch {
		case b == '\n':
			budget -= LineCost
		case b < ' ':
			budget -= len(`\u0000`)
		case b == '"', b == '\\', b >= utf8.RuneSelf:
			budget -= 2
		default:
			budget--
		}
		if budget < 0 {
			break
		}
		n++
	}
	return n
}
