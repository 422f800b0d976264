// Package e2e tests mcptasks from outside: as real processes, on real databases
// and against other implementations. It is not for import.
package e2e
