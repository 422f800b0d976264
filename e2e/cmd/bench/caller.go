package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// What a good reply must contain. Every reply is checked, so that a server
// cannot look quick by failing.
const (
	handle    = `"taskId":"`
	working   = `"status":"working"`
	completed = `"status":"completed"`
	content   = `"content":[{`
)

var (
	instant = harness.Args{"seconds": 0}
	endless = harness.Args{"seconds": 3600}
)

// A caller is one owner on one connection. It writes to the socket itself and
// decodes no JSON: net/http's client costs more than the quickest servers, which
// would then idle between requests and be charged for waking up.
type caller struct {
	client      *harness.Client
	asksForTask bool
	conn        net.Conn
	replies     *bufio.Reader
	body        bytes.Buffer
	tasks       []string // IDs that fill has kept
}

func dial(ctx context.Context, t *target, n int) (*caller, error) {
	client := harness.NewClient(t.process.URL, harness.WithEra(t.era), harness.WithBearer(fmt.Sprintf("owner%d.bench", n)))
	if err := client.Initialize(ctx); err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", t.process.Addr)
	if err != nil {
		return nil, err
	}
	return &caller{client: client, asksForTask: t.asksForTask, conn: conn, replies: bufio.NewReader(conn)}, nil
}

// encode returns a request as it goes on the wire, to be sent any number of times.
func (c *caller) encode(method string, params harness.Params) ([]byte, error) {
	req, err := c.client.NewRequest(context.Background(), method, params)
	if err != nil {
		return nil, err
	}
	var wire bytes.Buffer
	err = req.Write(&wire)
	return wire.Bytes(), err
}

// send leaves the reply in c.body.
func (c *caller) send(request []byte, want string) error {
	if err := c.conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	if _, err := c.conn.Write(request); err != nil {
		return err
	}
	resp, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	c.body.Reset()
	if _, err := c.body.ReadFrom(resp.Body); err != nil {
		return err
	}
	return c.expect(want)
}

func (c *caller) got(want string) bool { return bytes.Contains(c.body.Bytes(), []byte(want)) }

func (c *caller) expect(want string) error {
	if !c.got(want) {
		return fmt.Errorf("no %s in the reply %.300q", want, c.body.Bytes())
	}
	return nil
}

func (c *caller) do(method string, params harness.Params, want string) error {
	request, err := c.encode(method, params)
	if err != nil {
		return err
	}
	return c.send(request, want)
}

// create starts a task and returns its ID.
func (c *caller) create(tool string, args harness.Args) (string, error) {
	params := harness.Params{Name: tool, Arguments: args}
	if c.asksForTask {
		params.Task = &struct{}{}
	}
	if err := c.do("tools/call", params, handle); err != nil {
		return "", err
	}
	_, rest, _ := bytes.Cut(c.body.Bytes(), []byte(handle))
	id, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(id), nil
}

// await polls until the task has completed. A server pays for every poll that
// comes too early.
func (c *caller) await(id string) error {
	for pause := time.Millisecond; pause < time.Minute; pause *= 2 {
		if err := c.do("tasks/get", harness.Params{TaskID: id}, handle); err != nil || c.got(completed) {
			return err
		}
		if err := c.expect(working); err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("task %s did not end", id)
}

// collect starts a task and fetches its result.
func (c *caller) collect(tool string, args harness.Args) error {
	id, err := c.create(tool, args)
	if err != nil {
		return err
	}
	if c.client.Era() == harness.Modern {
		if err := c.await(id); err != nil {
			return err
		}
		return c.expect(content)
	}
	if err := c.do("tasks/get", harness.Params{TaskID: id}, handle); err != nil {
		return err
	}
	return c.do("tasks/result", harness.Params{TaskID: id}, content)
}

// fill creates n tasks on the target, an equal share for each caller, who keeps their IDs.
func (t *target) fill(ctx context.Context, n int, args harness.Args) error {
	return t.each(ctx, len(t.callers), func(_ *caller, i int) error {
		c := t.callers[i]
		for ; i < n && ctx.Err() == nil; i += len(t.callers) {
			id, err := c.create("slow_compute", args)
			if err != nil {
				return err
			}
			c.tasks = append(c.tasks, id)
		}
		return nil
	})
}
