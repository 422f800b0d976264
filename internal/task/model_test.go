package task

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

const (
	modelLease    = 10 * time.Second
	modelAttempts = 3
)

// A taskModel is what the rules say of a task, worked out apart from the machine.
type taskModel struct {
	resumable        bool
	deadline         time.Time // zero is never
	phase            driver.Phase
	ending           mcp.TaskStatus
	epoch            int64
	leaseEnd         time.Time
	serial           int
	crashes, excused int
	open             map[string]bool
	entries          int
	steps, holder    int // how many steps were recorded, and how many workers held it
}

func (m *taskModel) enter(phase driver.Phase) { m.phase, m.epoch, m.serial = phase, m.epoch+1, 0 }

func (m *taskModel) end(status mcp.TaskStatus) {
	m.enter(driver.PhaseEnded)
	if m.ending, m.open = status, nil; status == mcp.TaskStatusCompleted || m.steps == 0 && !m.resumable {
		m.entries = 0
	}
}

func (m *taskModel) loseWorker(mayResume bool) {
	if m.resumable && mayResume {
		m.enter(driver.PhaseQueued)
	} else {
		m.end(mcp.TaskStatusFailed)
	}
}

func (m *taskModel) status() mcp.TaskStatus {
	switch {
	case m.phase == driver.PhaseEnded:
		return m.ending
	case len(m.open) > 0:
		return mcp.TaskStatusInputRequired
	}
	return mcp.TaskStatusWorking
}

// A modelMove is a transition, and its effect on the model.
type modelMove struct {
	name   string
	t      Transition
	effect func() error
}

func always(effect func()) func() error {
	return func() error { effect(); return nil }
}

// workerMove is a write by the task's worker, or by a stale one, or a repeated write.
func (m *taskModel) workerMove(random *rand.Rand, now time.Time) modelMove {
	key := strconv.Itoa(random.IntN(3))
	moves := []modelMove{
		{"complete", End(Outcome{status: mcp.TaskStatusCompleted, stage: driver.StageSucceeded, body: []byte("{}")}), always(func() { m.end(mcp.TaskStatusCompleted) })},
		{"leave open", LeaveOpen, always(func() { m.enter(driver.PhaseOpen); clear(m.open) })},
		{"give up", HandOver, always(func() { m.loseWorker(true) })},
	}
	if random.IntN(6) > 0 {
		moves = []modelMove{
			{"extend", Extend(modelLease), always(func() { m.leaseEnd = now.Add(modelLease) })},
			{"step", AddEntry([]byte("step"), true, NoLimit), always(func() { m.steps++; m.entries++; m.crashes, m.excused = 0, m.crashes+m.excused })},
			{"pose", Ask(map[string]Question{key: {Request: []byte("{}")}}, nil, &Limits{ResultBytes: 100, JournalBytes: NoLimit}), always(func() { m.open[key] = true })},
			{"pose too much", Ask(map[string]Question{"long": {Request: []byte("{}")}}, nil, &Limits{ResultBytes: 1}), func() error { return driver.ErrLimit }},
		}
	}
	move := moves[random.IntN(len(moves))]
	epoch, serial := m.epoch-int64(random.IntN(8)/7), m.serial+min(random.IntN(8), 1)
	return modelMove{move.name, Fenced(epoch, serial, move.t), func() error {
		switch {
		case m.phase != driver.PhaseHeld || epoch != m.epoch:
			return driver.ErrNotHeld
		case serial == m.serial:
			return ErrUnchanged
		}
		err := move.effect()
		if err == nil && m.epoch == epoch {
			m.serial = serial
		}
		return err
	}}
}

func (m *taskModel) anyMove(random *rand.Rand, now time.Time) modelMove {
	late := !m.deadline.IsZero() && !now.Before(m.deadline)
	switch n := random.IntN(50); {
	case n == 0:
		return modelMove{"cancel", End(Cancellation("client")), always(func() { m.end(mcp.TaskStatusCancelled) })}
	case n < 3:
		return modelMove{"report", ShowProgress(Progress{Message: "busy"}), always(func() {})}
	case n < 10:
		key := strconv.Itoa(random.IntN(3))
		return modelMove{"answer", Answer(Reply{Key: key}, Reply{Key: "never asked"}), func() error {
			if !m.open[key] {
				return ErrUnchanged
			}
			delete(m.open, key)
			m.entries++
			return nil
		}}
	case n < 20:
		return modelMove{"claim", Claim{Lease: modelLease, TriedAlone: true}.Take, func() error {
			switch {
			case m.phase != driver.PhaseQueued && m.phase != driver.PhaseParked:
				return ErrUnchanged
			case late:
				m.end(mcp.TaskStatusFailed)
			default:
				m.enter(driver.PhaseHeld)
				m.leaseEnd, m.holder, m.entries = now.Add(modelLease), m.holder+1, m.entries+1
			}
			return nil
		}}
	case n < 28:
		return modelMove{"lapse", func(d *Draft) error {
			if d.Phase != driver.PhaseHeld {
				return FallDue(d)
			}
			return Lapse(modelAttempts, modelLease, false)(d)
		}, func() error {
			switch {
			case m.phase == driver.PhaseHeld && !now.Before(m.leaseEnd):
				m.crashes++
				m.loseWorker(m.crashes < modelAttempts)
				if m.phase == driver.PhaseQueued && m.crashes+m.excused >= 2 {
					m.phase = driver.PhaseParked // as a suspect
				}
			case m.phase != driver.PhaseHeld && late:
				m.end(mcp.TaskStatusFailed)
			default:
				return ErrUnchanged
			}
			return nil
		}}
	}
	return m.workerMove(random, now)
}

func TestMachineAgainstModel(t *testing.T) {
	applied := map[string]bool{}
	for seed := range uint64(1000) {
		runModel(t, seed, applied)
	}
	require.Subset(t, slices.Collect(maps.Keys(applied)), []string{
		"complete to ended", "leave open to open", "give up to queued", "give up to ended", "extend to held", "step to held",
		"pose to held", "cancel to ended", "report to open", "answer to held", "answer to queued", "claim to held",
		"claim to ended", "lapse to queued", "lapse to parked", "lapse to ended", "last attempt",
	}, "the seeds must reach every transition")
}

func runModel(t *testing.T, seed uint64, applied map[string]bool) {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...time.Duration) time.Duration { return choices[random.IntN(len(choices))] }
	now := time.Date(2026, 7, 28, 0, 0, 0, 0, time.UTC)
	retention := pick(time.Millisecond, 1500*time.Millisecond, time.Hour, MaxDuration, Unlimited)
	s := State{Resumable: random.IntN(3) > 0, RunTime: pick(time.Minute, 24*time.Hour, Unlimited)}

	m := taskModel{resumable: s.Resumable, phase: driver.PhaseHeld, epoch: 1, leaseEnd: now.Add(modelLease), holder: 1, open: map[string]bool{}}
	if s.RunTime != Unlimited {
		m.deadline = now.Add(s.RunTime)
	}
	rec, entries := Begin(Task{Record: driver.Record{Retention: retention}, State: s}, "", modelLease, now), 0
	var promised time.Duration // the longest TTL that any reply has given
	for step, sinceEnd := 0, 0; step < 100 && sinceEnd < 3; step++ {
		now = now.Add(time.Duration(random.Int64N(int64(pick(time.Millisecond, time.Second, 2*modelLease)))))
		move := m.anyMove(random, now)
		where := fmt.Sprintf("seed %d, step %d: %s", seed, step, move.name)
		want := ErrEnded
		if m.phase == driver.PhaseEnded {
			sinceEnd++
		} else {
			want = move.effect()
		}
		ttl := rec.TTL(now)
		require.GreaterOrEqual(t, ttl, promised, "%s: the TTL shrank", where)
		// A reply may race with this move, on a replica whose clock is a little fast.
		promised = ttl
		racing := rec.TTL(now.Add(rec.ttlStep()))

		edit := Draft{Task: Task{Record: rec.Record}, Now: now}
		require.NoError(t, edit.DecodeState(rec.EncodeState()), where)
		err := move.t.Apply(&edit)
		require.True(t, errors.Is(err, want), "%s: got %v, want %v", where, err, want)
		if err != nil {
			continue
		}
		if rec = &edit.Task; edit.ClearJournal {
			entries = 0
		}
		entries += len(edit.Append)
		applied[move.name+" to "+string(rec.Phase)] = true
		if m.crashes == modelAttempts {
			applied["last attempt"] = true
		}

		require.Equal(t,
			fmt.Sprint(m.phase, m.epoch, m.status(), slices.Sorted(maps.Keys(m.open)), m.entries, now),
			fmt.Sprint(rec.Phase, rec.Epoch, rec.Status, slices.Sorted(maps.Keys(rec.Questions)), entries, rec.UpdatedAt), where)
		require.True(t, m.resumable || m.holder == 1, "%s: an ordinary tool ran twice", where)
		switch {
		case rec.Phase == driver.PhaseHeld:
			require.Equal(t, m.leaseEnd, rec.DueAt, where)
		case rec.Phase != driver.PhaseEnded:
			require.Equal(t, m.deadline, rec.DueAt, where)
		case retention == Unlimited:
			require.Zero(t, rec.ExpiresAt, where)
		default:
			require.WithinRange(t, rec.ExpiresAt, now.Add(retention), now.Add(retention+time.Second), where)
			require.False(t, rec.ExpiresAt.Before(rec.CreatedAt.Add(racing)), "%s: it expires before it promised", where)
			require.True(t, !rec.Succeeded() || rec.EncodeState() == nil, "%s: a success keeps its state", where)
		}
	}
}
