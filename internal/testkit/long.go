package testkit

import "flag"

var long = flag.Bool("long", false, "run the simulations and the reference model with more seeds and larger cases")

// Size returns quick, or full if the tests were started with -long.
func Size[N any](quick, full N) N {
	if *long {
		return full
	}
	return quick
}
