package collector

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

func TestHeapThatHangsIsGivenUpOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		begun, never := make(chan bool, 2), make(chan bool)
		defer close(never)
		heaps := ownHeaps{keepsEnded: true}
		heaps.follow(map[int]trigger.HeapReader{os.Getpid(): func() ([]runtimes.HeapStack, error) {
			begun <- true
			<-never
			return nil, nil
		}})
		heaps.stop()
		if err := heaps.latest[os.Getpid()].err; !errors.Is(err, proc.ErrStuck) || len(begun) != 1 {
			t.Errorf("%v after %d readings", err, len(begun))
		}
	})
}
