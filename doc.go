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
// A handler is an ordinary [server.ToolHandlerFunc], and runs inside the server's own hooks,
// filters, validation and middleware. Its context has the values of the request and outlasts it;
// [context.Cause] tells why it ended. A task that was queued or resumed has only the values that
// [WithSavedContext] restores. If the handler returns an error or panics, the task fails with a
// JSON-RPC error. A result with IsError completes the task, and is what a model should be given.
//
// mcp-go's ways to report progress and to ask for input work unchanged, and [Progress] and
// [Elicit] are shorter. What it writes to [Output] can be read while it runs, and package
// [github.com/mcptasks/mcptasks/commands] runs a program that way. [Detach] and [LeaveOpen]
// control when the call becomes a task and when it ends.
//
// # Ownership and limits
//
// A task is private to its owner: the one that [WithOwner] or [WithOwnerHeaders] names, or else
// the session, or else the request's credentials. With none of these, anyone who has its random ID
// can reach it. [WithAuthorize] checks each operation on a task. None of these options
// authenticates a caller or stops a plain call. [Limits] lists what is bounded.
//
// # Restarts and replicas
//
// Tasks are kept in a [Store]: memory by default, or that of package
// [github.com/mcptasks/mcptasks/sqlite] or [github.com/mcptasks/mcptasks/postgres]. When
// a process dies, its ordinary tasks fail and never run twice. A [Resumable] one runs again from
// the top, without repeating a finished [Step].
//
// # Waiting
//
// [Sleep], [Retry] and [Await] wait for a time, another try and a [Manager.Signal], and no restart
// resets them. With [ParkAfter] a task that only waits holds no goroutine. [OnEnd] cleans up
// however a task ends, and [Concurrency] limits how many run at once. Package
// [github.com/mcptasks/mcptasks/mcptaskstest] tests such handlers.
//
// # Operating
//
// [Manager.List], [Manager.Inspect], [Manager.Rerun] and [Manager.Delete] work from any process on
// the store, and package [github.com/mcptasks/mcptasks/dashboard] puts them on a page.
// [WithEncryption] protects what is stored.
//
// # Calling
//
// [Client.CallTool] returns a tool's result whether or not the server made a task. [Client.Submit]
// starts a call and returns the task's ID, if the server made a task, and [Client.Wait] collects
// the result. A gateway passes a task on to its own caller with [Relay].
//
// # Terms
//
//   - A task tool is one whose calls can become tasks; see [Manager.Tool].
//   - A host is a program that calls tools for a model. A caller without tasks
//     is a client that supports neither version of tasks.
//   - An attempt is one run of a task's handler from the top. A try is one run
//     of a step under [Retry].
//   - A worker runs a queued task; see [WithWorkers].
//   - A lease is a process's claim on a running task; see [WithLease].
//   - A parked task waits without a goroutine; see [ParkAfter].
//   - To settle a task is to end it with [Manager.Complete] or [Manager.Fail].
//   - An end function is one that was given to [OnEnd].
package mcptasks
