// Package driver is the contract between package mcptasks and a place to keep tasks. Only
// the author of a [Store] needs it. To use one, see packages sqlite and postgres.
//
// # Writing a store
//
// A store knows none of the rules of tasks. The manager decides what changes, and the
// store makes each change atomic, durable and known to other processes. It keeps four
// things for a task: a small [Record] that changes often, an outcome that is written once,
// a journal of entries, and output in chunks. All the bytes in them are opaque.
//
// Start with Create, Get and Update, and run package storetest from the first. Its failures
// name the rule that was broken. Then add the journal, Find, Renew and Watch, with which
// tasks run, and last the rest. A store without a job queue of its own returns
// [errors.ErrUnsupported] from Dispatch.
//
// [Record.Created], [Record.Expired], [Record.Change] and [Quota.Check] do the arithmetic that every
// store needs. The memory store, in this module's internal/memstore, is the shortest example.
//
// To add logging or metrics to a store, embed it in a struct and override some methods.
// There are no optional interfaces, so such a wrapper loses nothing.
//
// # Rules for every method
//
// All methods may be called concurrently, by any number of processes, and return soon after
// their context ends. A write is as durable as the store can make it before it is reported
// or shown to a reader. One that returns an error may have been made all the same, unless the
// error is an edit's own or wraps one of this package's. One caller's bad value fails only
// that caller.
//
// Namespaces share nothing. Strings are valid UTF-8 without NUL, and a namespace, an ID, a
// tool and an owner each have at most 1 KiB. Times are kept to the microsecond, and come from
// the store's one clock. Neither side modifies a byte slice that it has passed or received, so
// a store need not copy one. A nil slice and an empty one mean the same.
//
// A record has expired once that clock reaches its ExpiresAt. Every method treats an expired
// record as missing, whether or not it has been purged, unless it says otherwise.
package driver
