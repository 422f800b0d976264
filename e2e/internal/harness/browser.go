package harness

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A Browser is one tab of a headless Chromium, driven by the DevTools protocol over a
// pair of pipes. It belongs to its test's goroutine. A script's exception, or a breach
// of a content security policy, fails the test.
type Browser struct {
	t        testing.TB
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	session  string
	lastID   int
}

// NewBrowser starts a Chromium that can reach only loopback, and stops it when the test
// ends. Without one on PATH the test is skipped, or failed when CI=true. See Slow.
func NewBrowser(t testing.TB) *Browser {
	t.Helper()
	Slow(t)
	program, err := exec.LookPath("chromium")
	if err != nil {
		missing(t, "needs chromium on PATH")
	}
	profile, err := os.MkdirTemp("", "chromium") // not t.TempDir, which fails if a straggler still writes there
	require.NoError(t, err)
	cmd := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile,
		"--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--disable-quic", "--disable-sync",
		"--disable-background-networking", "--disable-component-update", "--disable-extensions",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	theirCommands, commands, err := os.Pipe()
	require.NoError(t, err)
	replies, theirReplies, err := os.Pipe()
	require.NoError(t, err)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirCommands, theirReplies}, dieWithParent()
	require.NoError(t, errors.Join(cmd.Start(), theirCommands.Close(), theirReplies.Close()))
	t.Cleanup(func() {
		_ = commands.Close() // which tells it to quit
		defer time.AfterFunc(5*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_, _, _ = cmd.Wait(), replies.Close(), os.RemoveAll(profile)
	})

	b := &Browser{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	var tab struct{ TargetID, SessionID string }
	require.NoError(t, b.call("Target.createTarget", Args{"url": "about:blank"}, &tab))
	require.NoError(t, b.call("Target.attachToTarget", Args{"targetId": tab.TargetID, "flatten": true}, &tab))
	b.session = tab.SessionID
	b.do("Runtime.enable", Args{})
	b.do("Log.enable", Args{})
	b.do("Emulation.setFocusEmulationEnabled", Args{"enabled": true})
	b.Screen(1280, 800, "light")
	return b
}

// call sends a command, and reads until its reply. Each message ends with a zero byte.
func (b *Browser) call(method string, params Args, result any) error {
	b.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  Args   `json:"params"`
	}{b.lastID, b.session, method, params})
	require.NoError(b.t, err)
	_, err = b.commands.Write(append(command, 0))
	require.NoError(b.t, errors.Join(err, b.replies.SetReadDeadline(time.Now().Add(patience))))
	for {
		data, err := b.reader.ReadBytes(0)
		require.NoError(b.t, err, "Chromium did not answer %s", method)
		var message struct {
			ID                    int
			Method                string
			Params, Result, Error json.RawMessage
		}
		require.NoError(b.t, json.Unmarshal(data[:len(data)-1], &message))
		switch {
		case message.Method == "Runtime.exceptionThrown", strings.Contains(string(message.Params), `"source":"security"`):
			assert.Fail(b.t, "the page has a fault", "%s", message.Params)
		case message.ID == b.lastID && message.Error != nil:
			return fmt.Errorf("%s: %s", method, message.Error)
		case message.ID == b.lastID:
			return json.Unmarshal(message.Result, result)
		}
	}
}

func (b *Browser) do(method string, params Args) {
	b.t.Helper()
	require.NoError(b.t, b.call(method, params, new(struct{})))
}

func (b *Browser) evaluate(expression string, value any) error {
	var reply struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	if err := b.call("Runtime.evaluate", Args{"expression": expression, "returnByValue": true}, &reply); err != nil {
		return err
	}
	if reply.Result.Value == nil || reply.ExceptionDetails != nil {
		return fmt.Errorf("%s has no value: %s", expression, reply.ExceptionDetails)
	}
	return json.Unmarshal(reply.Result.Value, value)
}

// Eval returns the value of a JavaScript expression in the page, as text.
func (b *Browser) Eval(expression string) (text string) {
	b.t.Helper()
	require.NoError(b.t, b.evaluate("String("+expression+")", &text))
	return text
}

// Until waits for a JavaScript expression to be true of a page that has loaded.
func (b *Browser) Until(expression string) {
	b.t.Helper()
	for deadline, holds := time.Now().Add(patience), false; ; time.Sleep(50 * time.Millisecond) {
		err := b.evaluate(`document.readyState == "complete" && Boolean(`+expression+`)`, &holds) // it fails between two pages
		if holds {
			return
		}
		if time.Now().After(deadline) {
			require.FailNow(b.t, "never true: "+expression, "%v\n%s", err, b.Eval(`location + "\n" + document.body.innerText`))
		}
	}
}

// See waits until the page shows a text.
func (b *Browser) See(text string) {
	b.t.Helper()
	b.Until(fmt.Sprintf(`document.body.innerText.includes(%q)`, text))
}

// leaving waits for the page that f leads to.
func (b *Browser) leaving(f func()) {
	b.t.Helper()
	mark := b.Eval("window.left = Math.random()") // a page that is gone back to may have kept its own
	f()
	b.Until("window.left != " + mark)
}

// Back presses the back button.
func (b *Browser) Back() {
	b.t.Helper()
	b.leaving(func() { b.Eval("setTimeout(() => history.back())") })
}

// Point rests the mouse on the first element that matches a CSS selector.
func (b *Browser) Point(selector string) {
	b.t.Helper()
	var box struct{ X, Y float64 }
	require.NoError(b.t, b.evaluate(fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().toJSON()", selector), &box))
	b.do("Input.dispatchMouseEvent", Args{"type": "mouseMoved", "x": box.X + 8, "y": box.Y + 8})
}

// Open goes to a URL.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.leaving(func() { b.do("Page.navigate", Args{"url": url}) })
}

// Follow clicks, with the mouse, the first link or button whose text includes text, and
// waits for the next page.
func (b *Browser) Follow(text string) {
	b.t.Helper()
	target := fmt.Sprintf(`[...document.querySelectorAll("a, button")].find(e => e.innerText.includes(%q))`, text)
	b.Until(target)
	var box struct{ X, Y float64 }
	require.NoError(b.t, b.evaluate(`(e => (e.scrollIntoView({block: "center"}), e.getClientRects()[0].toJSON()))(`+target+`)`, &box))
	b.leaving(func() {
		for _, kind := range []string{"mousePressed", "mouseReleased"} {
			b.do("Input.dispatchMouseEvent", Args{"type": kind, "x": box.X + 8, "y": box.Y + 8, "button": "left", "clickCount": 1})
		}
	})
}

// Type enters text where the focus is.
func (b *Browser) Type(text string) { b.do("Input.insertText", Args{"text": text}) }

// Press presses Tab, Enter, ArrowDown or the key of one character.
func (b *Browser) Press(key string) {
	b.t.Helper()
	text, code := key, map[string]int{"Tab": 9, "Enter": 13, "ArrowDown": 40}[key]
	if code != 0 {
		text = map[string]string{"Enter": "\r"}[key]
	}
	b.do("Input.dispatchKeyEvent", Args{"type": "keyDown", "key": key, "text": text, "windowsVirtualKeyCode": code})
	b.do("Input.dispatchKeyEvent", Args{"type": "keyUp", "key": key, "windowsVirtualKeyCode": code})
}

// TabTo presses Tab until the focus is on an element that matches a CSS selector.
func (b *Browser) TabTo(selector string) {
	b.t.Helper()
	for presses := 0; b.Eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) != "true"; presses++ {
		require.Less(b.t, presses, 200, "the keyboard does not reach %s", selector)
		b.Press("Tab")
	}
}

// Submit presses Enter, and waits for the next page.
func (b *Browser) Submit() { b.leaving(func() { b.Press("Enter") }) }

// Screen sets the window's size, and the scheme "light" or "dark".
func (b *Browser) Screen(width, height int, scheme string) {
	b.do("Emulation.setDeviceMetricsOverride", Args{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	b.do("Emulation.setEmulatedMedia", Args{"features": []Args{{"name": "prefers-color-scheme", "value": scheme}}})
}
