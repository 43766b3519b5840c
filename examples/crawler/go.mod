module github.com/hostlimit/hostlimit/examples/crawler

go 1.25.0

require (
	github.com/hostlimit/hostlimit v0.0.0
	github.com/temoto/robotstxt v1.1.2
	golang.org/x/net v0.58.0
	golang.org/x/text v0.41.0
)

require github.com/hashicorp/go-cleanhttp v0.5.2 // indirect

replace github.com/hostlimit/hostlimit => ../../
