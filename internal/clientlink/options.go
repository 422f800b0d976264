package clientlink

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// Options are what a context says of the calls that are made with it. Each may be nil.
type Options struct {
	Status func(Task)
	Output io.Writer
	Header http.Header
	// Ask answers the questions, in place of the client's handlers.
	Ask askFunc
}

type askFunc = func(ctx context.Context, key string, request mcp.InputRequest) (mcp.InputResponse, error)

type optionsKey struct{}

// WithOptions returns a context that has those of ctx, edited.
func WithOptions(ctx context.Context, edit func(*Options)) context.Context {
	o, _ := ctx.Value(optionsKey{}).(Options)
	edit(&o)
	return context.WithValue(ctx, optionsKey{}, o)
}

// takeOptions returns those of ctx, and a context without them for the handlers that a call
// reaches, which may make calls of their own.
func takeOptions(ctx context.Context) (context.Context, Options) {
	o, given := ctx.Value(optionsKey{}).(Options)
	if given {
		ctx = context.WithValue(ctx, optionsKey{}, nil)
	}
	return ctx, o
}

func (o Options) tell(t Task) {
	if o.Status != nil {
		o.Status(t)
	}
}

func (o Options) print(text string) {
	if o.Output != nil && text != "" {
		_, _ = io.WriteString(o.Output, text) // the result matters more
	}
}

func (o Options) printPart(text string, part wire.OutputMeta) {
	if part.Dropped > 0 {
		o.print(fmt.Sprintf("[%d bytes of output are no longer kept]\n", part.Dropped))
	}
	o.print(text)
}

// withHeaderOf adds the headers of a call that may say whose its task is. Those that repeat the
// call's arguments are left out.
func (o Options) withHeaderOf(req mcp.CallToolRequest) Options {
	header := http.Header{}
	maps.Copy(header, o.Header)
	for name, values := range req.Header {
		// A request with a method is one that a server received, whose headers mcp-go does not pass on.
		if req.Method == "" && !strings.HasPrefix(http.CanonicalHeaderKey(name), mcp.HeaderParamPrefix) {
			header[http.CanonicalHeaderKey(name)] = values
		}
	}
	o.Header = header
	return o
}
