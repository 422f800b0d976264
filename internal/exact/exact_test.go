package exact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/internal/wire"
)

type declined struct {
	Code  int
	Cause error
}

func (e *declined) Error() string { return fmt.Sprint("declined ", e.Code, ": ", e.Cause) }
func (e *declined) Unwrap() error { return e.Cause }
func (e *declined) Is(target error) bool {
	other, ok := target.(*declined)
	return ok && other.Code == e.Code
}

func replayed(t *testing.T, err error) error {
	var again *Error
	require.NoError(t, json.Unmarshal(wire.Encode(Record(err)), &again))
	return again
}

func TestAReplayedErrorAnswersAsTheFirstDid(t *testing.T) {
	_, missing := os.Open(filepath.Join(t.TempDir(), "missing"))
	own := errors.New("card declined")
	targets := []error{
		own, io.EOF, fs.ErrNotExist, fs.ErrPermission, context.Canceled, context.DeadlineExceeded, os.ErrDeadlineExceeded,
		syscall.ENOENT, syscall.EPIPE, &declined{Code: 51}, &declined{Code: 5},
	}
	for _, first := range []error{
		own, missing, context.DeadlineExceeded, fmt.Errorf("charge: %w", &declined{51, own}), errors.Join(io.EOF, missing),
		&net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}, errors.New("another"),
	} {
		again := replayed(t, first)
		assert.Equal(t, first.Error(), again.Error())
		for _, target := range targets {
			assert.Equal(t, errors.Is(first, target), errors.Is(again, target), "is %q %q", first, target)
		}
		as := func(err error) string {
			var d *declined
			var path *fs.PathError
			var errno syscall.Errno
			var network net.Error
			said := fmt.Sprint(errors.As(err, &d), errors.As(err, &path), errors.As(err, &errno), errors.As(err, &network))
			return fmt.Sprint(said, d, path, errno, network != nil && network.Timeout())
		}
		assert.Equal(t, as(first), as(again))
	}
}

func TestAReplayedHandlerErrorKeepsItsCode(t *testing.T) {
	s := server.NewMCPServer("test", "1")
	s.AddTool(mcp.NewTool("fail"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, replayed(t, server.NewHandlerError(wire.Errorf(-32001, "no")))
	})
	response := s.HandleMessage(t.Context(), wire.Call(1, mcp.MethodToolsCall, []byte(`{"name":"fail"}`)).Bytes())
	assert.Equal(t, mcp.JSONRPCErrorDetails{Code: -32001, Message: "no"}, wire.ErrorIn(response))
}
