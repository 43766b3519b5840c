package main

import (
	"crypto/sha256"
	"sync"
)

// pagesRemembered is how many of the latest pages a memo is sure to know. It
// holds at most twice as many.
const pagesRemembered = 100_000

// A memo lets a page that is listed many times be requested once.
type memo struct {
	size int

	mu         sync.Mutex
	young, old map[digest]func() (int, error)
}

// A digest stands for a URL, which may be of any length.
type digest = [sha256.Size]byte

// once returns the result of the first call for url, and waits for that call if
// it is still under way.
func (m *memo) once(url string, request func() (status int, err error)) (int, error) {
	key := sha256.Sum256([]byte(url))
	m.mu.Lock()
	result := m.young[key]
	if result == nil {
		result = m.old[key]
		if result == nil {
			result = sync.OnceValues(request)
		}
		if m.young == nil || len(m.young) == m.size {
			m.old, m.young = m.young, map[digest]func() (int, error){}
		}
		m.young[key] = result
	}
	m.mu.Unlock()
	return result()
}
