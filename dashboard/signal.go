package dashboard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcptasks/mcptasks"
)

// A signal's form is for the task as it stood when the form was opened. It holds the time of the
// task's last signal then, and sends nothing once there is a later one of its name. That time is also
// the signal's key, so of two operators who open a form for the same wait, only one sends.

type signalFields struct {
	Name, Value, After string
	Awaited            []string
}

// awaited returns the names of the signals that a task waits for.
func awaited(d mcptasks.Detail) (names []string) {
	for _, a := range d.Doing {
		if a.Kind == mcptasks.ActivitySignal && !slices.Contains(names, a.Name) {
			names = append(names, a.Name)
		}
	}
	return names
}

// lastSignal returns the latest signal that came, or wait for one that ended, of those that match.
func lastSignal(d mcptasks.Detail, match func(name string) bool) mcptasks.Activity {
	last := mcptasks.Activity{Ended: time.UnixMicro(0)}
	for _, a := range d.History {
		if (a.Kind == mcptasks.ActivitySignal || a.Kind == mcptasks.ActivityUntaken) && match(a.Name) && a.Ended.After(last.Ended) {
			last = a
		}
	}
	return last
}

// signalForm returns the link to a new form. The time is in it, since going back fetches the form again.
func signalForm(d mcptasks.Detail, name string) string {
	after := lastSignal(d, func(string) bool { return true }).Ended.UnixMicro()
	return link("signal", "id", d.ID, "name", name, "after", strconv.FormatInt(after, 10))
}

func planSignal(v *visit, c *confirmation) error {
	c.Signal = signalFields{Name: v.r.FormValue("name"), Value: v.r.PostFormValue("value"), After: v.r.FormValue("after")}
	d, err := c.inspect(v)
	if err != nil {
		return err
	}
	after, err := strconv.ParseInt(c.Signal.After, 10, 64)
	if err != nil {
		c.moved = signalForm(d, c.Signal.Name)
	}
	last := lastSignal(d, func(name string) bool { return name == c.Signal.Name })
	if last.Ended.UnixMicro() > max(after, 0) && (c.moved == "" || v.r.Method == http.MethodPost) {
		news := "It got the signal %q at %s"
		if last.Error != "" {
			news = "Its wait for the signal %q failed at %s"
		}
		return conflict(d, "The task has moved on", fmt.Sprintf(news+", after this form was opened, so the form sends nothing more.", last.Name, clock(last.Ended)))
	}
	if hasEnded(d.Task) {
		return conflict(d, "The task has already ended", sentence(d.Reason)+" It takes no more signals.")
	}
	if c.Signal.Awaited = awaited(d); len(c.Signal.Awaited) > 0 {
		c.say("The task waits for %s. A signal of any other name is kept until it asks for that.", strings.Join(quoted(c.Signal.Awaited), " and "))
	} else {
		c.say("The task is not waiting for a signal, so this one is kept until it asks for that name.")
	}
	c.say("This form sends one signal, however often it is submitted. That cannot be taken back.")
	return nil
}

func signal(v *visit) error {
	var c confirmation
	if err := planSignal(v, &c); err != nil {
		return err
	}
	value := json.RawMessage(cmp.Or(strings.TrimSpace(c.Signal.Value), "null"))
	if !json.Valid(value) {
		return badInput(`The value is not JSON. A text needs its quotes, as in "yes".`)
	}
	if err := v.tasks.SignalOnce(v.r.Context(), c.ID, c.Signal.Name, "dashboard, after "+c.Signal.After, value); err != nil {
		return err
	}
	v.redirect(c.Back)
	return nil
}
