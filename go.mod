module github.com/hostlimit/hostlimit

go 1.25.0

require github.com/hashicorp/go-cleanhttp v0.5.2

require (
	golang.org/x/net v0.58.0
	golang.org/x/text v0.41.0
)
