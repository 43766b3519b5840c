// Package hostmap limits how much work runs at once, in all and for each host, so
// that a busy host never holds up work for another.
//
// A [Limiter] holds the two caps. A piece of work takes a slot when it starts, and
// frees it when it ends. Work that has to wait holds nothing, and no slot idles
// while a waiter could use it. By default, the earliest waiter whose host has room
// starts next. A host is named by its key, which is any string: [Key] makes one
// from a URL.
//
//	limiter := hostmap.NewLimiter(hostmap.Config{Global: 20, PerHost: 4})
//	results := hostmap.Map(ctx, limiter, urls, hostmap.Key, fetch)
//
// If you want only the two caps, that is all that you need, with package transport
// to put them on an http.Client. Every other setting is off until you set it.
//
// # Ways to run work
//
//   - [Map] runs a task for each item of a slice.
//   - [Stream] does so for a sequence, which may be endless.
//   - A [Queue] takes more items while it runs, as a crawler needs.
//   - [Limiter.Acquire] takes one slot for code of your own. Package transport
//     calls it for each HTTP request, so these docs call such work a request.
//
// # Beyond the two caps
//
//   - To keep to a rate that you know, set [Config.Interval] and [Config.Burst].
//   - To treat some hosts differently, use [Limiter.SetHostRule].
//   - To limit several keys together, such as the subdomains of a site, set
//     [Config.Group].
//   - To obey a host that asks for a pause or states a quota, pass its [Feedback]
//     to the limiter. Package transport can read that from the headers.
//   - To learn each host's cap, set [Config.MaxPerHost]. To step around dead
//     hosts, set [Config.GiveUpAfter].
//   - To share the caps between processes, set [Config.Coordinator].
//   - To see why work waits, set [Config.Logger], or call [Limiter.Hosts]. For
//     metrics, use [Limiter.Stats] and [Config.Observe].
//
// # Levels
//
// One limiter can serve both a Map and the client that its tasks use, because
// tasks and requests are counted separately. Each separate count is called a
// level, and has the full caps to itself. Requests are on one level, tasks on the
// next, and tasks that a task starts are one deeper. So a task's own slot never
// blocks its requests.
//
// # What can hang
//
// These can still wait for ever:
//   - Calling Acquire while the caller holds a slot from an earlier Acquire.
//   - Calling Map from a task with a context that does not come from the task's
//     own. The inner tasks then wait for the slots that the outer ones hold.
package hostmap
