// Package mcptasks turns the slow tools of an mcp-go server into MCP tasks. A
// call returns a handle, and the client polls or subscribes, answers questions,
// cancels, and collects the result. One handler serves clients of the Tasks
// extension (protocol 2026-07-28), clients of 2025-11-25 tasks, and clients with
// neither.
//
// # Serving
//
// A server needs a [Manager], the [WithTasks] option, and an adapter on its
// transport:
//
//	tasks := mcptasks.New()
//	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
//	s.AddTools(tasks.Tool(exportTool, export))
//	http.Handle("/mcp", tasks.Handler(server.NewStreamableHTTPServer(s)))
//
// Before the program exits, [Manager.Shutdown] lets running tasks finish.
//
// The other adapters are [Manager.ServeStdio], [Manager.ListenStdio] and
// [Manager.InProcess]. [WithPromotion] makes tasks of tools that other code
// registers. Most hosts know nothing of tasks, so after 25 s their model is given an ID,
// and the tools wait_for_task and cancel_task. With [JoinRepeats], a call that is made again
// follows the first.
//
// # Handlers
//
// A handler is an ordinary [server.ToolHandlerFunc], and runs inside the server's
// own hooks, filters, validation and middleware. Its context has the values of the
// request and outlasts it; [context.Cause] tells why it ended. mcp-go's ways to
// report progress and to ask for input work unchanged, and [Progress] and [Elicit]
// are shorter. What it writes to [Output] can be read while it runs, and package commands runs
// a program that way. [Detach] and [LeaveOpen] control when the call becomes a task and when it ends.
//
// # Ownership and limits
//
// A task is private to its owner: the one that [WithOwner] or [WithOwnerHeaders]
// names, or else the session, or else the request's credentials. With none of these,
// its random ID is its key. [WithAuthorize] checks each operation. [Limits] lists
// what is bounded.
//
// # Restarts and replicas
//
// Tasks are kept in a [Store]: memory by default, or that of package sqlite or
// postgres. When a process dies, its ordinary tasks fail and never run twice. A
// [Resumable] one runs again from the top, without repeating a finished [Step].
//
// # Waiting
//
// [Sleep], [Retry] and [Await] wait for a time, another try and a [Manager.Signal],
// and no restart resets them. With [ParkAfter] a task that only waits holds no
// goroutine. [OnEnd] cleans up however a task ends, and [Concurrency] limits how
// many run at once. Package mcptaskstest tests such handlers.
//
// # Operating
//
// [Manager.List], [Manager.Inspect], [Manager.Rerun] and [Manager.Delete] work from
// any process on the store, and package dashboard puts them on a page.
// [WithEncryption] protects what is stored.
//
// # Calling
//
// [Client.CallTool] returns a tool's result whether or not the server made a task.
// [Client.Submit] and [Client.Wait] do the same in two halves, with an ID between
// them that can be saved. A gateway passes a task on to its own caller with [Relay].
package mcptasks
