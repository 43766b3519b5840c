module github.com/hostlimit/hostlimit/interop

go 1.26.0

require (
	github.com/destel/rill v0.9.0
	github.com/hostlimit/hostlimit v0.0.0
	github.com/sourcegraph/conc v0.3.0
	golang.org/x/sync v0.25.0
)

require (
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	go.uber.org/atomic v1.7.0 // indirect
	go.uber.org/multierr v1.9.0 // indirect
)

replace github.com/hostlimit/hostlimit => ../
