package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mcptasks/mcptasks"
)

// actionTime bounds an action. An owner may have very many tasks to delete.
const actionTime = 10 * time.Minute

// An action is something that an operator does. A GET asks for confirmation, and a POST to the
// same URL does it. What it did is then read from the store or told in the POST's own answer, so
// that no link can claim it.
type action struct {
	Question, Button, Busy string
	Dangerous              bool
	// Form names the fields that it asks for, if any.
	Form string
	// plan says what would happen now, or returns the notice of why nothing would.
	plan func(*visit, *confirmation) error
	// do does it, and answers.
	do func(*visit) error
}

var actions = map[string]action{
	"cancel":       {Question: "Cancel this task?", Button: "Cancel the task", Busy: "Cancelling…", Dangerous: true, plan: planCancel, do: cancel},
	"rerun":        {Question: "Run this task again?", Button: "Rerun the task", Busy: "Starting…", plan: planRerun, do: rerun},
	"signal":       {Question: "Send this task a signal?", Button: "Send the signal", Busy: "Sending…", Form: "signal", plan: planSignal, do: signal},
	"delete":       {Question: "Delete this task?", Button: "Delete the task", Busy: "Deleting…", Dangerous: true, plan: planDelete, do: deleteTask},
	"delete-owner": {Question: "Delete all of this owner’s tasks?", Button: "Delete them all", Busy: "Deleting…", Dangerous: true, Form: "owner", plan: planDeleteOwner, do: deleteOwner},
}

type confirmation struct {
	action
	ID, Owner, Tool string
	Consequences    []string
	Signal          signalFields
	// Refusal says why the form has come back, and moved is where it is to be found instead.
	Back, Refusal, moved string
}

func (c *confirmation) say(format string, args ...any) {
	c.Consequences = append(c.Consequences, fmt.Sprintf(format, args...))
}

// inspect reads the task that c is about.
func (c *confirmation) inspect(v *visit) (mcptasks.Detail, error) {
	c.ID = v.query.Get("id")
	c.Back = link("task", "id", c.ID)
	d, err := v.tasks.Inspect(v.r.Context(), c.ID)
	c.Owner, c.Tool = d.Owner, d.Tool
	return d, err
}

func (a action) confirm(v *visit) error {
	c := confirmation{action: a}
	if err := a.plan(v, &c); err != nil {
		return err
	}
	if c.moved != "" {
		v.redirect(c.moved)
		return nil
	}
	v.show(http.StatusOK, frame{Name: "confirm", Title: a.Question, Page: c})
	return nil
}

// A badInput tells the operator what to put right in a form.
type badInput string

func (b badInput) Error() string { return string(b) }

func (a action) perform(v *visit) error {
	// Neither a closed tab nor the server's write timeout may leave a deletion half done or unreported.
	ctx, stop := context.WithTimeout(context.WithoutCancel(v.r.Context()), actionTime)
	defer stop()
	_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(actionTime + time.Minute)) // not every writer has one
	v.r = v.r.WithContext(ctx)

	var err error = badInput("The form is damaged, or larger than 256 KiB.")
	if v.r.ParseForm() == nil {
		err = a.do(v)
	}
	if err == nil {
		return nil
	}
	c, status := confirmation{action: a, Refusal: err.Error()}, http.StatusBadRequest
	switch obstacle := a.plan(v, &c); {
	case errors.Is(err, mcptasks.ErrUnavailable), ctx.Err() != nil: // a deletion may have to be finished though its tasks have gone
		status, c.Refusal = http.StatusServiceUnavailable, "The task store failed, or this server lacks the task’s key, so this may or may not have been done. It is safe to try again."
	case obstacle != nil:
		return obstacle
	case errors.Unwrap(err) != nil: // without the task's ID, the manager's errors are plain words
		status, c.Refusal = http.StatusConflict, "Nothing was done. "+sentence(errors.Unwrap(err).Error())
	}
	v.show(status, frame{Name: "confirm", Title: a.Question, Page: c})
	return nil
}

// conflict is the notice for an action that does not suit a task's state.
func conflict(d mcptasks.Detail, title, advice string) error {
	return &notice{http.StatusConflict, title, advice, link("task", "id", d.ID), "Go to the task"}
}

func planCancel(v *visit, c *confirmation) error {
	d, err := c.inspect(v)
	if err == nil && hasEnded(d.Task) {
		return conflict(d, "The task has already ended", sentence(d.Reason)+" There is nothing to cancel.")
	}
	c.say("This one task ends now, and its client sees it as cancelled. Its handler, if one is at work, is told to stop.")
	c.say("What it has done is not undone, except by its tool’s end function.")
	return err
}

func cancel(v *visit) error {
	id := v.query.Get("id")
	if err := v.tasks.Cancel(v.r.Context(), id); err != nil {
		return err
	}
	v.redirect(link("task", "id", id))
	return nil
}

func planRerun(v *visit, c *confirmation) error {
	d, err := c.inspect(v)
	switch {
	case err != nil:
		return err
	case d.RerunAs != "":
		return &notice{http.StatusConflict, "The task has been run again", "A task has only one rerun. If that fails too, it can itself be run again.", link("task", "id", d.RerunAs), "Go to the rerun"}
	case !hasEnded(d.Task):
		return conflict(d, "The task has not ended", "To run it again, cancel it first.")
	case d.Stage() == mcptasks.StageSucceeded:
		return conflict(d, "The task succeeded", "Only a task that did not succeed can be run again.")
	case !d.Rerunnable:
		return conflict(d, "The task cannot be run again", "Its tool is not resumable, or this server cannot read its call.")
	case d.RerunsFromTop:
		c.say("The new task starts from the top, and does every step again, since this tool’s end function may have undone them.")
	default:
		finished := 0
		for _, a := range d.History {
			if a.Kind == mcptasks.ActivityStep && a.Error == "" {
				finished++
			} else if a.Error == cutOff {
				c.say("The step %q was cut off, and may have had its effect. It runs again.", a.Name)
			}
		}
		c.say("The new task reuses what this one had finished (%s), with any answers and signals, and tries again what ended it.", counted(finished, "step"))
	}
	c.say("One new task is made, with the same owner and call, however often this is sent. This task stays as it is.")
	return nil
}

func rerun(v *visit) error {
	id, err := v.tasks.Rerun(v.r.Context(), v.query.Get("id"))
	if err != nil {
		return err
	}
	v.redirect(link("task", "id", id))
	return nil
}
