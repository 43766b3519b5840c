package admit

// An GroupedKey is a key and its group, which may be "".
type GroupedKey struct{ Key, Group string }

// WithGroup runs user code, so it must come before anything is taken or counted.
func (l *Limiter) WithGroup(key string) GroupedKey {
	if l.cfg.Group == nil {
		return GroupedKey{Key: key}
	}
	return GroupedKey{key, l.cfg.Group(key)}
}

// GroupsOf is AddressOf for many keys. It returns nil if there are no groups.
func (l *Limiter) GroupsOf(keys []string) []string {
	if l.cfg.Group == nil {
		return nil
	}
	groups := make([]string, len(keys))
	for i, key := range keys {
		groups[i] = l.cfg.Group(key)
	}
	return groups
}
