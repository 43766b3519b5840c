// Package hostlimit limits how many requests a program has open, in all and for
// each host, so that a busy host never holds up work for another. It is for
// programs that talk to many hosts, such as crawlers, webhook senders and API
// clients.
//
// This package is empty. The code is in three others:
//
//   - [github.com/hostlimit/hostlimit/hostmap] has the limiter, and runs tasks
//     under it: a slice, a sequence, or a queue that grows as it runs. It can also
//     learn each host's cap, and step around dead hosts.
//   - [github.com/hostlimit/hostlimit/transport] puts the limiter's caps on an
//     http.Client, and can obey a server's rate-limit headers.
//   - [github.com/hostlimit/hostlimit/hostmap/redislimit], a module of its
//     own, shares the caps between processes.
//
// If you want only the two caps, this is all that you need:
//
//	limiter := hostmap.NewLimiter(hostmap.Config{Global: 20, PerHost: 4})
//	client := transport.Wrap(&http.Client{Timeout: time.Minute}, limiter)
package hostlimit
