package blame

// Plan 9 has no error numbers to tell a shortage by.
func isLocalShortage(error) bool { return false }
