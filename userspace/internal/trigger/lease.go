package trigger

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	writerPolling   = 100 * time.Millisecond
	overwrittenNote = "The probe of %s ended early, since %s was opened for writing."
)

// lease makes whoever opens a file for writing wait until we close it. Linux 6.12 keeps a probe at its offset whatever
// the file comes to hold, and plants it amid the instructions of the next program. It reports whether that worked,
// which takes the file's owner or CAP_LEASE.
func lease(file *os.File) bool {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return false
	}
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETOWN, 0) // or else a writer sends us SIGIO, which Go ignores
	return true
}

// hasWriter reports whether a writer waits for a leased file.
func hasWriter(file *os.File) bool {
	held, err := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
	return err == nil && held == unix.F_UNLCK
}

// untilWritten closes an event's probes, which must close their files last, before any of those is overwritten.
func (e *Event) untilWritten(files fileSet, probes io.Closer, note func(string)) io.Closer {
	leased, remove := slices.DeleteFunc(slices.Clone(files), func(file *os.File) bool { return !lease(file) }), sync.OnceValue(probes.Close)
	stop := repeat(func(time.Duration) time.Duration { return writerPolling }, func() {
		if i := slices.IndexFunc(leased, hasWriter); i >= 0 {
			path, _ := os.Readlink(descriptorPath(leased[i]))
			note(fmt.Sprintf(overwrittenNote, e.Type.Event, path))
			leased, _ = nil, remove() // Close returns the error
		}
	})
	return CloserFunc(func() error {
		stop()
		return remove()
	})
}
