package dashboard

import (
	"net/http"

	"github.com/mcptasks/mcptasks"
)

// maxCounted is how many of an owner's tasks a confirmation counts.
const maxCounted = 10_000

func planDelete(v *visit, c *confirmation) error {
	d, err := c.inspect(v)
	if err != nil {
		return err
	}
	if !hasEnded(d.Task) {
		c.say("It has not ended, so it is cancelled first.")
	}
	c.say("This one task is removed, with its call, steps, output and result. That cannot be undone.")
	if d.RerunAs != "" {
		c.say("Its rerun stays, but a model that waits for this task or repeats its call will no longer be led there.")
	}
	return nil
}

func deleteTask(v *visit) error {
	if err := v.tasks.Delete(v.r.Context(), v.query.Get("id")); err != nil {
		return err
	}
	showDeleted(v, 1)
	return nil
}

func planDeleteOwner(v *visit, c *confirmation) error {
	c.Owner = v.query.Get("owner")
	c.Back = link("list", "owner", c.Owner)
	if c.Owner == "" {
		return &notice{http.StatusBadRequest, "The link names no owner", "Choose one in the list first.", c.Back, "Go to the list"}
	}
	owned := mcptasks.Filter{Owner: c.Owner}
	all, err := first(maxCounted+1, v.tasks.List(v.r.Context(), owned))
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return &notice{http.StatusNotFound, "This owner has no tasks", "There is nothing to delete.", link("list"), "Go to the list"}
	}
	running, err := first(maxCounted+1, merged(v, owned, unfinished))
	howMany := func(tasks []mcptasks.Task, noun string) string {
		if len(tasks) > maxCounted {
			return "more than " + counted(maxCounted, noun)
		}
		return counted(len(tasks), noun)
	}
	c.say("This removes %s, of every tool and state, whatever the list was showing, and any that the owner makes meanwhile. That cannot be undone.", howMany(all, "task"))
	if len(running) > 0 {
		c.say("It first cancels %s.", howMany(running, "unfinished task"))
	}
	return err
}

func deleteOwner(v *visit) error {
	owner, typed := v.query.Get("owner"), v.r.PostFormValue("confirm")
	if owner == "" || typed != owner && unwrap(typed) != owner {
		return badInput("That is not the owner’s name. Nothing was deleted.")
	}
	n, err := v.tasks.DeleteOwner(v.r.Context(), owner)
	if err != nil {
		return err
	}
	showDeleted(v, n)
	return nil
}

func showDeleted(v *visit, n int) {
	v.showNotice(&notice{status: http.StatusOK, Title: "Deleted " + counted(n, "task"), Link: link("list"), LinkText: "Go to the list"})
}
