package labels

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const badUser, goodUser = 1000, 1001

// withBadHome makes a labeller whose rootless containers are all called "till", but whose reads below badUser's home
// call delay first. nameOfNew labels a new container of a user, and endPeriod stands for the passing of userWaitPeriod.
func withBadHome(t *testing.T, delay func()) (nameOfNew func(uid int) string, endPeriod func()) {
	root, containers := t.TempDir(), 0
	write(t, filepath.Join(root, "etc/passwd"), "bad:x:1000:1000::/home/bad:/bin/sh\ngood:x:1001:1001::/home/good:/bin/sh\n")
	labeller, err := New(Options{Root: root})
	if err != nil {
		t.Fatal(err)
	}
	labeller.podman.nameIn = func(list, _ string) string {
		if strings.HasPrefix(list, root+"/home/bad/") {
			delay()
		} else if !strings.HasPrefix(list, root+"/home/good/") {
			return ""
		}
		return "till"
	}
	nameOfNew = func(uid int) string {
		containers++
		labels, _ := labeller.Label(collector.Process{Cgroup: fmt.Sprintf("/user.slice/user-%d.slice/libpod-%064x.scope", uid, containers)})
		return labels["container"]
	}
	return nameOfNew, func() {
		for _, user := range labeller.podman.users {
			user.renewed = user.renewed.Add(-userWaitPeriod)
		}
	}
}

func TestAHungHomeHoldsOneThreadAndNoOtherUser(t *testing.T) {
	t.Parallel()
	var reads atomic.Int32
	answer := make(chan struct{})
	nameOfNew, endPeriod := withBadHome(t, func() {
		reads.Add(1)
		<-answer
	})
	for range 10 {
		if bad, good := nameOfNew(badUser), nameOfNew(goodUser); bad != "" || good != "till" {
			t.Errorf("the containers are named %q and %q", bad, good)
		}
		endPeriod()
	}
	if reads.Load() != 1 {
		t.Errorf("%d reads hang", reads.Load())
	}
	close(answer)
	testkit.Eventually(t, "named once the home answers", func() bool { return nameOfNew(badUser) == "till" })
}

func TestASlowHomeCannotDelayEveryContainer(t *testing.T) {
	t.Parallel()
	const delay = proc.ReadPatience * 2 / 5
	var reads atomic.Int32
	nameOfNew, endPeriod := withBadHome(t, func() {
		reads.Add(1)
		time.Sleep(delay)
	})
	for range 5 {
		nameOfNew(badUser)
		time.Sleep(delay) // in which a read that was given up ends
	}
	if reads.Load() > 3 {
		t.Errorf("%d reads of %v each were waited for", reads.Load(), delay)
	}
	endPeriod()
	testkit.Eventually(t, "named in the next period", func() bool { return nameOfNew(badUser) == "till" })
}
