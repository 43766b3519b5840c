// Package interop tests hostlimit under other libraries, and benchmarks it
// beside its peers. It is a module of its own so that users inherit none of
// their dependencies.
package interop
