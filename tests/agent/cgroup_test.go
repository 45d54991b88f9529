package agent

import (
	"os"
	"sync"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/collector"
)

const guestVariable = "STACKWEAVE_IN_GUEST"

// Mounting a v1 hierarchy changes every process's cgroup file, so it is done only in a guest.
func TestShortProcessesHaveTheirOwnCgroups(t *testing.T) {
	if os.Getenv(guestVariable) == "" {
		testkit.RunInGuest(t, "6.1", nil, guestVariable+"=1")
		return
	}
	var mutex sync.Mutex
	seen := map[string]map[string]int{}
	c := must(collector.Start(collector.Options{
		// This event comes when a process can no longer be asked: v1 has it at the root, and then it is gone.
		Events: []string{"sched:sched_process_exit"},
		Label: func(p collector.Process) (map[string]string, bool) {
			mutex.Lock()
			defer mutex.Unlock()
			if seen[p.Name] == nil {
				seen[p.Name] = map[string]int{}
			}
			seen[p.Name][p.Cgroup]++
			return nil, true
		},
	}))(t)
	defer func() { _ = c.Close() }()
	run := func(mount string, want map[string]string) {
		for program, cgroup := range want {
			testkit.Run(t, "sh", "-ec", `mkdir -p $0; echo $$ >$0/cgroup.procs; for i in 1 2 3 4 5 6 7 8 9 10; do /bin/$1; done`, mount+cgroup, program)
		}
		c.Flush()
		mutex.Lock()
		defer mutex.Unlock()
		for program, cgroup := range want {
			if got := seen[program]; len(got) != 1 || got[cgroup] == 0 {
				t.Errorf("%s ran in %s, and is labelled %v", program, cgroup, got)
			}
		}
	}
	run("/sys/fs/cgroup", map[string]string{"uname": "/v2.slice/a.service", "pwd": "/b.service"})
	testkit.Run(t, "sh", "-ec", `cd /sys/fs; umount cgroup; mount -t tmpfs none cgroup; mkdir cgroup/systemd cgroup/cpu
		mount -t cgroup -o none,name=systemd none cgroup/systemd; mount -t cgroup -o cpu none cgroup/cpu`)
	run("/sys/fs/cgroup/systemd", map[string]string{"true": "/system.slice/c.service", "echo": "/docker/d", "nproc": "/"})
}
