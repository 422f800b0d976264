// Package supervisor is the process that looks after one command, so that the server need not live.
//
// It is the server's own binary, run again. This package's init sees that in the environment, and
// never returns. Go initializes the ready package whose path sorts first, so one that imports only
// what package os itself waits for comes before os, and so before any that could open a file, print
// or connect. That is why all here is done with package syscall. A test guards the imports.
//
// The supervisor and the server share only a directory, which the server makes:
//
//	state   a line once the start is claimed, and another with the [Outcome]; locked while it runs
//	out.N   the command's output from position N on
//	stop    made by the server, to have the command ended
//
// To remove the state ends the command too. The files are a stored format, since the server that
// reads them may be of a later release than the supervisor.
package supervisor
