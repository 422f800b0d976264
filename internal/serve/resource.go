package serve

import (
	"context"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/output"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An outputResource offers tasks' output as a resource.
type outputResource struct{ *Server }

func (r outputResource) offer() {
	r.config.Bridge.Server.AddResourceTemplate(mcp.NewResourceTemplate(wire.OutputTemplate, "task-output", mcp.WithTemplateMIMEType("text/plain"),
		mcp.WithTemplateDescription("What a task has printed, up to 1 MiB from a position. Its _meta has the position to go on from.")), r.read)
}

// intercept is middleware, since a template of the server's own may match every URI, as a proxy's does.
func (r outputResource) intercept(next server.ResourceHandlerFunc) server.ResourceHandlerFunc {
	return func(ctx context.Context, req mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		if strings.HasPrefix(req.Params.URI, wire.OutputScheme) {
			return r.read(ctx, req)
		}
		return next(ctx, req)
	}
}

func (r outputResource) read(ctx context.Context, req mcp.ReadResourceRequest) (_ []mcp.ResourceContents, err error) {
	defer func() {
		if err != nil {
			err = server.NewHandlerError(task.ForClient(err))
		}
	}()
	defer r.monitor.RecoverAs(func() { err = wire.ErrInternal }, "a request")
	id, from, err := wire.ParseOutputURI(req.Params.URI)
	if err != nil {
		return nil, err
	}
	t, err := r.forCaller(ctx, id)
	if err != nil {
		return nil, err
	}
	part, err := output.Read(ctx, r.repo, t, from, output.PageBytes)
	meta := wire.OutputMeta{Start: part.Start, Next: part.End(), Total: part.Total, Dropped: part.Dropped(from), Ended: t.Ended()}
	return []mcp.ResourceContents{mcp.TextResourceContents{
		URI: req.Params.URI, MIMEType: "text/plain", Text: part.Text(), Meta: map[string]any{wire.OutputMetaKey: meta},
	}}, err
}
