package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/task"
)

// keptBytes is the most of an unused step that stays in memory once the next page is read.
const keptBytes = 1 << 10

// A journal is an attempt's view of its task's journal. It reads what earlier attempts left a page
// at a time, only as far as the handler has come, and lets go of each entry once that is used. So a
// resume costs what the first run did. After that it reads only for what others add: replies and signals.
type journal struct {
	ctx  context.Context // the attempt's
	repo *repo.Repo
	id   string
	// large is set if there may be more than a page.
	large bool

	// reading is held across each read, and mu guards the rest.
	reading async.Semaphore
	mu      sync.Mutex
	read    int  // entries
	more    bool // of earlier attempts

	// found holds the entries by their keys. One that has been used is nil.
	found    map[string]*foundEntry
	lastPage []*foundEntry // its large steps
	// last and used are the positions of the handler's last entry that was read, and that was replayed.
	// usedStep is the same as used for steps alone.
	last, used, usedStep int
	// lastKey is that of the handler's last entry, read or written.
	lastKey string
	history task.History

	// began is when a later attempt did, caughtUp how long it took to replay, and overtook when it
	// first recorded something. entries and bytes are what a replay would have to get through.
	began, overtook time.Time
	caughtUp        time.Duration
	entries, bytes  int

	questions questionKeys
	signals   []*task.Signal // not yet taken, in order
	counted   int            // signal entries, with repeats
}

type foundEntry struct {
	*task.Entry // nil once it has been let go for its size
	position    int
}

// inherit makes this the journal of a later attempt.
func (j *journal) inherit(t *task.Task) {
	j.more, j.began, j.large = true, time.Now(), t.JournalBytes == 0 || t.JournalBytes > repo.PageBytes
	j.questions.inherit(t.Questions)
}

// take returns the first entry that an earlier attempt left under one of keys, or nil if there
// is none. Each is returned once.
func (j *journal) take(keys ...string) (*task.Entry, error) {
	if err := j.readUntil(keys); err != nil {
		return nil, err
	}
	found := j.pick(keys)
	if err := j.readWhile(func() bool { return j.more && j.used >= j.last }); err != nil { // to know whether it has caught up
		return nil, err
	}
	if found.Entry != nil || found.position == 0 {
		return found.Entry, nil
	}
	page, err := j.page(found.position, 1)
	if err != nil || len(page.Entries) == 0 {
		return nil, cmp.Or(err, task.ErrEnded)
	}
	return &page.Entries[0], nil
}

// takeEarly is take for an entry from before there was a task, which needs no more than the
// pages up to the first that a later attempt wrote.
func (j *journal) takeEarly(key string) *task.Entry {
	_ = j.readWhile(func() bool { return j.more && !j.has(key) && !j.history.Resumed() }) // fails only when the attempt is over
	return j.pick([]string{key}).Entry
}

// peek is like take for a small entry, but leaves it there.
func (j *journal) peek(key string) (*task.Entry, error) {
	err := j.readUntil([]string{key})
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.has(key) {
		return nil, err
	}
	return j.found[key].Entry, nil
}

func (j *journal) has(key string) bool { return j.found[key] != nil }

func (j *journal) pick(keys []string) foundEntry {
	j.mu.Lock()
	defer j.mu.Unlock()
	i := slices.IndexFunc(keys, j.has)
	if i < 0 {
		return foundEntry{}
	}
	kept := j.found[keys[i]]
	found := *kept
	kept.Entry, j.found[keys[i]] = nil, nil
	if found.Entry == nil || found.Step != nil {
		j.usedStep = max(j.usedStep, found.position)
	}
	if found.position > j.used && found.position <= j.last {
		j.used, j.caughtUp = found.position, time.Since(j.began)
	}
	return found
}

func (j *journal) readUntil(keys []string) error {
	return j.readWhile(func() bool { return j.more && !slices.ContainsFunc(keys, j.has) })
}

// refresh learns the replies and signals that are new, once all of earlier attempts has been read.
func (j *journal) refresh() error {
	j.reading.Take()
	defer j.reading.Release()
	for more := !j.more; more; {
		page, err := j.page(j.read, repo.PageBytes)
		if err != nil {
			return err
		}
		j.learn(page, false)
		more = page.More
	}
	return nil
}

// readWhile reads pages of what earlier attempts left, as long as they are needed.
func (j *journal) readWhile(needed func() bool) error {
	stillNeeded := func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return needed()
	}
	if !stillNeeded() {
		return nil
	}
	j.reading.Take()
	defer j.reading.Release()
	for stillNeeded() {
		page, err := j.page(j.read, repo.PageBytes)
		if err != nil {
			return err
		}
		j.learn(page, true)
	}
	return nil
}

// page waits for a store that is down, and gives a slow one ever more time.
func (j *journal) page(skip, maxBytes int) (repo.Page, error) {
	if j.large {
		j.repo.LargeReads.Take()
		defer j.repo.LargeReads.Release()
	}
	patience := repo.Timeout
	page, err := repo.Retry(j.ctx, func() (repo.Page, error) {
		began := time.Now()
		page, err := j.repo.Journal(j.repo.Life.Alive, j.id, skip, maxBytes, patience)
		if time.Since(began) >= patience {
			patience = min(2*patience, time.Hour)
		}
		return page, err
	})
	if err != nil {
		return page, cmp.Or(context.Cause(j.ctx), err)
	}
	return page, nil
}

// learn takes a page of earlier attempts, or else of this one, whose own entries it knows already.
func (j *journal) learn(page repo.Page, earlier bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, unused := range j.lastPage {
		unused.Entry = nil
	}
	j.lastPage, j.more = nil, earlier && page.More
	if earlier {
		j.entries, j.bytes = j.entries+len(page.Entries), j.bytes+page.Bytes
	}
	for _, e := range page.Entries {
		if e.Signal != nil {
			j.counted++
		}
		if _, repeated := j.found[e.Key()]; !repeated && (earlier || e.Reply != nil || e.Signal != nil) {
			j.add(&foundEntry{&e, j.read})
		}
		j.read++
	}
}

func (j *journal) add(f *foundEntry) {
	j.history.Add(f.Entry)
	j.questions.learn(f.Entry)
	if f.Key() != "" {
		lazymap.Put(&j.found, f.Key(), f)
	}
	if f.Step != nil || f.Wait != nil || f.End != nil {
		j.last, j.lastKey = f.position, f.Key()
	}
	switch {
	case f.Step != nil && len(f.Step.Value) > keptBytes:
		j.lastPage = append(j.lastPage, f)
	case f.End != nil:
		j.signals = slices.DeleteFunc(j.signals, func(s *task.Signal) bool { return s.ID == f.End.Signal })
	case f.Signal != nil:
		j.signals, j.found[f.Key()] = append(j.signals, f.Signal), nil
	}
}

// wrote notes an entry of this attempt's own, of some size.
func (j *journal) wrote(e *task.Entry, size int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.history.Add(e)
	j.entries, j.bytes = j.entries+1, j.bytes+size
	if j.overtook.IsZero() {
		j.overtook = time.Now()
	}
	if e.Step != nil || e.Wait != nil || e.End != nil {
		j.lastKey = e.Key()
	}
	if e.Note != nil {
		lazymap.Put(&j.found, e.Key(), &foundEntry{Entry: e})
	}
}

// A position says how far a replay has come.
type position struct {
	// used is the number of the latest entry that it has reached, and behind is set if the handler has later ones.
	used   int
	behind bool
	// lastKey is that of the handler's last entry.
	lastKey string
}

func (j *journal) position() position {
	j.mu.Lock()
	defer j.mu.Unlock()
	return position{used: j.used, behind: j.used < j.last, lastKey: j.lastKey}
}

// ahead reports whether earlier attempts got further than this one has.
func (j *journal) ahead() bool { return j.position().behind }

// catchingUp is like ahead, but not for a replay that has stopped reaching entries, as after a
// release that has removed the last step.
func (j *journal) catchingUp() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.used < j.last && time.Since(j.began)-j.caughtUp < 10*time.Second
}

// replayTime is about how long the next attempt would take to get this far: as long as this one
// took, or what it costs to read and decode the journal.
func (j *journal) replayTime() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	const perEntry, perByte = 20 * time.Microsecond, 20 * time.Nanosecond // about what a database and JSON take
	return max(j.caughtUp, time.Duration(j.entries)*perEntry+time.Duration(j.bytes)*perByte)
}

// summary returns the entry that a success keeps.
func (j *journal) summary() []byte {
	_ = j.readUntil(nil) // to the end; without it the history is only shorter
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.history.Entry(j.repo.Now())
}

// takeSignal returns the first signal of a name that came in time, if any did, and how many the task has had.
func (j *journal) takeSignal(name string, until time.Time) (_ *task.Signal, counted int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	i := slices.IndexFunc(j.signals, func(s *task.Signal) bool { return s.Name == name })
	if i < 0 || !until.IsZero() && j.signals[i].At.After(until) {
		return nil, j.counted
	}
	s := j.signals[i]
	j.signals = slices.Delete(j.signals, i, i+1)
	return s, j.counted
}

// withQuestions calls f under the lock.
func (j *journal) withQuestions(f func(*questionKeys)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f(&j.questions)
}

// staleQuestions returns replies that close the questions which an earlier attempt left open and
// this one has not come to, now or once it has had the time. If it comes to one later, it asks anew.
func (j *journal) staleQuestions(now bool) (replies []task.Reply) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if now || time.Since(j.began) >= time.Minute || !j.overtook.IsZero() && time.Since(j.overtook) >= time.Second {
		for _, key := range slices.Sorted(maps.Keys(j.questions.open)) {
			replies = append(replies, task.Reply{Key: key, Refusal: "the question is no longer asked", Superseded: true})
		}
		j.questions.open = nil
	}
	return replies
}

// findFirstFormat finds a question that was stored in the first format, which recorded only its key. An open
// one must have the same content. An answer must come after every step that has been replayed,
// since one that comes before may have been for a question inside it.
func (j *journal) findFirstFormat(name string, request json.RawMessage) (key string, deadline time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for n, q := 1, &j.questions; ; n++ {
		key = numbered(name, n)
		reply, open := j.found[task.ReplyKey(key)], q.open[key]
		switch {
		case q.uses[key] == 0:
			return "", time.Time{}
		case q.sited[key]:
		case reply != nil && reply.position > j.usedStep, bytes.Equal(open.Request, request):
			lazymap.Put(&q.sited, key, true)
			return key, open.Deadline
		}
	}
}
