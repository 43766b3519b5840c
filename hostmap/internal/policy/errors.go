package policy

import "errors"

// ErrNotAdmitted matches every refusal.
var ErrNotAdmitted = errors.New("hostmap: not admitted")

// A Reason is a cause of refusals, which also matches ErrNotAdmitted.
type Reason string

func (r Reason) Error() string { return string(r) }
func (Reason) Unwrap() error   { return ErrNotAdmitted }
