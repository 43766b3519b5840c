//go:build !plan9

package blame

import (
	"net"
	"slices"
	"strings"
	"syscall"
)

// isLocalShortage reports whether this machine has run out of files, ports or memory.
func isLocalShortage(err error) bool {
	switch e := err.(type) { //nolint:errorlint // anyCause unwraps
	case syscall.Errno:
		return slices.Contains(shortages, e)
	case *net.DNSError: // It keeps only the text of its cause.
		return slices.ContainsFunc(shortages, func(no syscall.Errno) bool { return strings.HasSuffix(e.Err, no.Error()) })
	}
	return false
}

var shortages = []syscall.Errno{
	syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.EADDRINUSE, syscall.ENOBUFS, syscall.ENOMEM,
	10024, 10048, 10055, // Windows: WSAEMFILE, WSAEADDRINUSE and WSAENOBUFS
}
