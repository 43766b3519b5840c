package blame

// isLocalShortage is always false on Plan 9, which has no error numbers.
func isLocalShortage(error) bool { return false }
