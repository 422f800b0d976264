package e2e

import (
	"fmt"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// This file is the parts of TestDashboard that each have an opsSite.

// repeating checks that the back button does no work twice.
func repeating(s *opsSite) {
	defer s.stop()
	t, id := s.t, s.start("ann", longTool, "")
	s.visit("task?id=" + id)
	s.See(`aiting for the signal "approved"`)
	s.Follow("Signal…")
	s.TabTo("[name=value]")
	s.Type("100")
	s.Follow("Send the signal")
	s.See("at gate 2")
	s.Back()
	if s.Eval(`document.querySelector("main button")`) != "null" { // the browser has kept the form
		s.Follow("Send the signal")
	}
	s.See("the form sends nothing more")
	s.Follow("Go to the task")
	s.See("gate 1, line 100")
	assert.Equal(t, "Waiting", s.Eval(`document.querySelector("h1 .badge").innerText`))

	t.Log("The output follows by itself, and shows its end.")
	require.NoError(t, s.tasks.Signal(t.Context(), id, "approved", 200))
	s.See("gate 2, line 200")
	assert.Equal(t, "true", s.Eval(`(tail => tail.scrollHeight > tail.clientHeight &&
		Math.abs(tail.firstChild.getBoundingClientRect().bottom - tail.getBoundingClientRect().bottom) < 2)(document.querySelector(".tail"))`))
}

// searching asks the questions that people bring.
func searching(s *opsSite) {
	defer s.stop()
	t := s.t
	deleted, failed := s.start("bob", "owing", "fail"), s.start(longOwner, longTool, "fail")
	s.visit("rerun?id=" + deleted)
	s.See("The new task starts from the top")
	require.NoError(t, s.tasks.Delete(t.Context(), deleted)) // which waits two seconds for the end function
	refused, waiting := s.start(longOwner, longTool, "tool error"), s.start("bob", longTool, "")

	t.Log("Which tool fails most? Each count leads to its list.")
	s.visit("")
	assert.Equal(t, "tool-"+longTool+",tool-owing", s.Eval(`[...document.querySelectorAll(".tools tbody tr")].map(row => row.id)`))
	assert.Equal(t, "1", s.Eval(`document.querySelector(".tile.failed b").innerText`))
	s.TabTo(".tools .failed")
	s.Submit()
	s.lists(refused, failed)
	s.visit("")
	s.Follow("Failed 2")
	s.See("The list lacks the 1 that has since expired or been deleted.")
	s.lists(failed)

	t.Log("Where is this user's task from a while ago?")
	s.visit("list")
	s.filter("owner", ` "`+longOwner+`" `)
	s.lists(refused, failed)
	task, err := s.tasks.Get(t.Context(), failed)
	require.NoError(t, err)
	s.filter("until", task.CreatedAt.UTC().Format(time.TimeOnly))
	s.lists(failed)

	t.Log("Going back, the form agrees with the rows.")
	s.Back()
	s.lists(refused, failed)
	s.Until(`filters.until.value == "" && filters.owner.value == "` + longOwner + `"`)
	s.Back()
	s.lists(waiting, refused, failed)
	s.Until(`filters.owner.value == ""`)

	t.Log("A header's value finds its owner, and stays out of the URL.")
	s = newOpsSite(t, s.Browser, s.database, mcptasks.WithOwnerHeaders("Authorization"))
	defer s.stop()
	mine := s.start("my-token", longTool, "")
	s.start("another-token", longTool, "")
	s.visit("list")
	s.filter("owner", "my-token")
	s.lists(mine)
	assert.NotContains(t, s.Eval("location + document.body.innerHTML"), "my-token")
}

// cutTexts finds the texts that reach beyond the window, or beyond an element that would hide the rest.
// Only a task's message is meant to be cut, in a list.
const cutTexts = `[...document.querySelectorAll("main :is(a, b, code, dd, h1, p, span):not(.unseen)")].filter(e => {
	const right = Math.max(0, ...[...e.getClientRects()].map(box => box.right));
	for (let around = e; around; around = around.parentElement) {
		const clips = around == document.documentElement || getComputedStyle(around).overflowX != "visible";
		if (clips && right > 0 && (around.scrollWidth > around.clientWidth + 1 || right > innerWidth)) return true;
	}
}).map(e => e.innerText)`

// atPhoneWidth checks that long names, and the counts beside them, can be read.
func atPhoneWidth(s *opsSite) {
	defer s.stop()
	hung := s.start(longOwner, longTool, "hang")
	require.NoError(s.t, s.tasks.Cancel(s.t.Context(), hung))
	s.start(longOwner, longTool, "fail")
	waiting := s.start(longOwner, longTool, "")
	require.NoError(s.t, s.tasks.Signal(s.t.Context(), waiting, longStep+" ", 1))
	for link, texts := range map[string][]string{
		"":                                {longTool, longOwner},
		"list?owner=" + longOwner:         {longTool, longOwner},
		"task?id=" + hung:                 {longTool, longOwner, longStep, "cut off when the task ended"},
		"task?id=" + waiting:              {`The signal "` + longStep + ` " came at`},
		"rerun?id=" + hung:                {longTool, longOwner, longStep},
		"delete-owner?owner=" + longOwner: {longOwner},
	} {
		s.visit(link)
		for _, text := range texts {
			s.See(text)
		}
		for _, width := range []int{375, 1280} {
			s.Screen(width, 740, "light")
			assert.Empty(s.t, s.Eval(cutTexts), "%q at %d px", link, width)
		}
	}
}

// reading checks that a page keeps fresh without disturbing its reader, and says when it is not.
func reading(s *opsSite) {
	t := s.t
	s.Screen(1280, 500, "light")
	s.visit("list")
	s.Point("header")
	s.See("The store has no tasks now")
	var ids []string
	for range 20 {
		ids = append(ids, s.start("ann", longTool, ""))
	}
	s.TabTo("[name=tool]")
	s.Type("half typed")
	s.Until(rowIDs + ".length == 20")
	const oldness = `/This page is as of .* UTC, \d+s ago/.test(document.body.innerText)`

	t.Log("The row under the pointer holds still, and the page says how old it is.")
	s.Point("#task-" + ids[19])
	s.start("bob", longTool, "")
	s.Until(`live.innerText == "Held" && ` + oldness)
	assert.Equal(t, "task-"+ids[19], s.Eval(`document.querySelector("tr:hover").id`))
	s.Point("body") // whose corner stays in the margin as the page scrolls

	t.Log("New rows above move neither the focus nor the reader's place.")
	s.TabTo("#task-" + ids[8] + " a")
	place := func() float64 {
		top, err := strconv.ParseFloat(s.Eval("document.activeElement.getBoundingClientRect().top"), 64)
		require.NoError(t, err)
		return top
	}
	before := place()
	require.NotEqual(t, "0", s.Eval("scrollY"))
	s.start("bob", longTool, "")
	s.Until(rowIDs + ".length == 22")
	assert.InDelta(t, before, place(), 2)
	assert.Contains(t, s.Eval("document.activeElement.href"), ids[8])
	assert.Equal(t, "half typed", s.Eval("filters.tool.value"))

	t.Log("The row with the focus stays when its task goes.")
	require.NoError(t, s.tasks.Delete(t.Context(), ids[8]))
	s.Until(`live.innerText == "Held" && ` + oldness)
	assert.Contains(t, s.Eval("document.activeElement.href"), ids[8])

	t.Log("A server that hangs is noticed, and so is its return. What was unfolded stays so.")
	s.visit("task?id=" + ids[0])
	s.TabTo("#lane-signal-approved summary")
	s.Press("Enter")
	read := s.Eval(lastRefresh)
	func() {
		s.hung.Lock()
		defer s.hung.Unlock()
		s.See("The server is slow to answer.")
		s.Until(`live.innerText == "Stale" && ` + oldness)
	}()
	s.Until(fmt.Sprintf(`live.innerText == "Live" && %s != %q`, lastRefresh, read))
	s.See("signal: going on")

	t.Log("A page that cannot be refreshed stays, and says so.")
	s.stop()
	s.See("The server does not answer. This page is as of")
	s.See(ids[0])
}
