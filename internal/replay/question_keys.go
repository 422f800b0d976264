package replay

import (
	"fmt"
	"maps"
	"strings"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
)

// questionKeys knows the keys under which a task has put questions to its client, since a key is
// never used twice. The journal's lock guards it.
type questionKeys struct {
	// uses counts those of each key, and sited marks the keys whose site in the handler is known.
	uses  map[string]int
	sited map[string]bool
	// open holds the questions that earlier attempts left open, until the handler comes to them.
	open map[string]task.Question
}

func (q *questionKeys) inherit(open map[string]task.Question) {
	q.open = maps.Clone(open)
	for key := range open {
		lazymap.Put(&q.uses, key, 1)
	}
}

func (q *questionKeys) learn(e *task.Entry) {
	switch {
	case e.Wait != nil && e.Wait.Key != "":
		lazymap.Put(&q.uses, e.Wait.Key, 1)
		lazymap.Put(&q.sited, e.Wait.Key, true)
	case e.Reply != nil:
		lazymap.Put(&q.uses, e.Reply.Key, max(q.uses[e.Reply.Key], 1))
	}
}

// next returns a key that the task has never used, and replies that close the questions which an
// earlier attempt left open at the same site, in other words.
func (q *questionKeys) next(name, site string) (key string, outdated []task.Reply, err error) {
	if len(q.uses) >= task.MaxQuestions {
		return "", nil, fmt.Errorf("%w: %d questions in one task", driver.ErrLimit, task.MaxQuestions)
	}
	for key = name; q.uses[key] > 0; key = numbered(name, q.uses[name]) {
		q.uses[name]++
	}
	lazymap.Put(&q.uses, key, 1)
	lazymap.Put(&q.sited, key, true)
	for old, open := range q.open {
		if open.Site == site || open.Site == "" && (old == name || strings.HasPrefix(old, name+"#")) {
			outdated = append(outdated, task.Reply{Key: old, Refusal: "the question has changed", Superseded: true})
			delete(q.open, old)
		}
	}
	return key, outdated, nil
}

// numbered is the key of the nth question of a name.
func numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	return fmt.Sprintf("%s#%d", name, n)
}
