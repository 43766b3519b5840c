// Package hostmap caps concurrent work, in all and for each host, so that a
// full host never holds up work for another.
//
// A [Limiter] holds the caps. [Map] runs a slice of tasks under it, and
// [Stream] a sequence. [Limiter.Acquire] takes one slot, and is what package
// transport calls for each HTTP request. A "host" is any string: [Key] makes
// one from a URL.
//
// The earliest waiter whose host has room starts next. A waiter holds nothing,
// and no slot idles while a waiter could use it.
//
// # Levels
//
// Tasks and requests are capped separately. All Acquire callers count on one
// level, tasks on another, and tasks nested in a task one deeper, each level
// under the full caps. So one limiter can serve both a Map and the client that
// its tasks use: a task's own slot never blocks its requests.
//
// These can still wait for ever:
//   - a request made while the caller holds an unfinished response, from any
//     host (decoding JSON need not finish one: close it first);
//   - tasks that return open responses;
//   - a nested Map given a context that is not its task's.
package hostmap
