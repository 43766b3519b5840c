// Package hostlimit caps concurrent work, in all and for each host, so that a
// full host never holds up work for another. This package is empty; open
//
//   - [github.com/hostlimit/hostlimit/transport] to put the caps on an
//     http.Client;
//   - [github.com/hostlimit/hostlimit/hostmap] for the limiter itself, and
//     to run any tasks under it;
//   - [github.com/hostlimit/hostlimit/hostmap/redislimit], a module of its
//     own, to share the caps between processes.
package hostlimit
