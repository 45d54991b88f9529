package kernels

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/export"
)

const inMain = `^known;_start;[^;]+;[^;]+;main;`

// Loading is slow without KVM, so each recording takes many events.
func recordInGuest(t *testing.T) {
	t.Setenv("PATH", os.Getenv(programsVariable)+":/bin")
	t.Run("command", testCommand)
	t.Run("whole machine", testWholeMachine)
	t.Run("least capabilities", testLeastCapabilities)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0); err != nil {
		t.Fatal(err)
	}
}

// checkVerifierCounts looks at every program in the guest. The verifier's limit is a million instructions.
func checkVerifierCounts(t *testing.T) {
	for id, err := ebpf.ProgramGetNextID(0); err == nil; id, err = ebpf.ProgramGetNextID(id) {
		program, err := ebpf.NewProgramFromID(id)
		if err != nil {
			continue // of an earlier recording
		}
		info, err := program.Info()
		if _ = program.Close(); err != nil {
			t.Fatal(err)
		}
		verified, _ := info.VerifiedInstructions()
		if t.Logf("%s: %d instructions verified", info.Name, verified); verified > 250_000 {
			t.Errorf("%s is within a factor of four of the limit", info.Name)
		}
	}
}

// record returns the stacks of each event, taken while a function runs.
func record(t *testing.T, options collector.Options, work func()) map[string]testkit.Folded {
	t.Helper()
	c, err := collector.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	work()
	checkVerifierCounts(t)
	if err := c.Stop(); err != nil {
		t.Fatal(err)
	}
	profile, all, path := c.Flush(), map[string]testkit.Folded{}, filepath.Join(t.TempDir(), "profile.folded")
	for _, event := range options.Events {
		var text strings.Builder
		if err := export.Write(&text, export.Folded, profile, export.Options{Event: event}); err != nil {
			t.Fatal(err)
		}
		write(t, path, text.String())
		all[event] = testkit.ReadFolded(t, path)
	}
	return all
}

func testCommand(t *testing.T) {
	const watchpoint = "mem:" + watchedAddress + "/8:w"
	cmd := testkit.Command(t, "sh", "-ec", `known faults 5000; known writes 100; known stores 100; known sells 100
		known calls 40; known family 100; known crashes; grow; ledger 1; known sleeps 4`)
	var stdout strings.Builder
	cmd.Stdout = &stdout
	all := record(t, collector.Options{Command: cmd, Events: []string{
		"page-faults", "syscalls:sys_enter_write", "kprobe:vfs_write", watchpoint, "crash", "off-cpu",
		"uprobe:known:probed", "usdt:known:shop:sale", "uprobe:grow:main.climb", "uprobe:ledger:write_entry",
	}}, func() {
		if err := cmd.Wait(); err != nil {
			t.Fatal(err)
		}
	})
	all["page-faults"].RequireTotal(t, 5000, inMain+`faults;touch$`)
	all["page-faults"].RequireComplete(t, 0.97)
	all["syscalls:sys_enter_write"].RequireTotal(t, 100, inMain+`writes;write(;|$)`)
	all["kprobe:vfs_write"].RequireTotal(t, 100, inMain+`writes;write;.*;ksys_write_\[k\];vfs_write_\[k\]$`)
	all[watchpoint].RequireTotal(t, 100, inMain+`stores$`)
	all["crash"].RequireTotal(t, 2, inMain+`crashes;(trip$|give_up;abort;)`)
	all["uprobe:known:probed"].RequireTotal(t, 40, inMain+`calls;(left|right);probed$`)
	// An older kernel can take a probe from a process whose child exits.
	if release, _ := os.ReadFile("/proc/sys/kernel/osrelease"); !strings.HasPrefix(string(release), "6.1.") {
		all["uprobe:known:probed"].RequireTotal(t, 40+5*100, `;calls;(left|right);probed$`)
	}
	all["usdt:known:shop:sale"].RequireTotal(t, 200, inMain+`sells$`)
	all["uprobe:grow:main.climb"].RequireTotal(t, 2000, `^grow;runtime.goexit;main.main.func1(;main.climb)+$`)
	all["uprobe:ledger:write_entry"].RequireTotal(t, 300, `^ledger;_start;.*;hs_main;.*;Main\.[^;]*post[^;]*;write_entry$`)
	var slept int64
	_, _ = fmt.Sscan(stdout.String(), &slept)
	all["off-cpu"].RequireNear(t, slept, 0.2, inMain+`sleeps;nap;`)
}

func testWholeMachine(t *testing.T) {
	const online = "/sys/devices/system/cpu/cpu1/online"
	testkit.Start(t, "sleep", "1000")
	// The CPU is missing at the start. It comes, and later goes and returns between two looks at the list.
	write(t, online, "0")
	changes := []string{"1", "01"}
	all := record(t, collector.Options{
		Events: []string{"cpu-clock", "off-cpu", "uprobe:known:probed"}, Frequency: 199,
		// Emulated, this process is too slow to keep up with its own samples.
		Label: func(p collector.Process) (map[string]string, bool) { return nil, p.PID != os.Getpid() },
	}, func() {
		start := time.Now()
		testkit.Run(t, "sh", "-ec", "known calls 100; (ulimit -t 2; exec ledger 999999999999) || [ $? -gt 128 ]")
		for _, states := range changes {
			for _, state := range states {
				write(t, online, string(state))
			}
			time.Sleep(2*time.Second + time.Since(start)/10)
			testkit.Run(t, "sh", "-ec", `ln -s "$(which known)" "$0"; taskset 2 "$0" burn 2000`, "/tmp/after"+states)
		}
	})
	samples := all["cpu-clock"]
	for _, states := range changes {
		samples.Matching(`^after`+states+`;.*;burn`).RequireShare(t, 0.97, `^[^;]+;_start;[^;]+;[^;]+;main;burn`)
	}
	samples.Matching(`^ledger;.*balance`).RequireShare(t, 0.97, `^ledger;_start;.*;hs_main;.*;Main\.[^;]*audit`)
	samples.RequireComplete(t, 0.95)
	all["uprobe:known:probed"].RequireTotal(t, 100, inMain+`calls;(left|right);probed$`)
	all["off-cpu"].Matching(`^sleep;`).RequireComplete(t, 1)
	all["off-cpu"].Matching(`^kthreadd;`).RequireShare(t, 1, `;kthreadd_\[k\]`)
}

func testLeastCapabilities(t *testing.T) {
	const nobody = 65534
	run := func(args ...string) (string, error) {
		cmd := testkit.Command(t, "stackweave", args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: []uintptr{unix.CAP_BPF, unix.CAP_PERFMON},
		}
		output, err := cmd.CombinedOutput()
		t.Logf("%s", output)
		return string(output), err
	}
	// Debian's kernels start at a level of their own, which shuts out all but CAP_SYS_ADMIN.
	if text, err := run("doctor"); err == nil || !strings.Contains(text, "sysctl kernel.perf_event_paranoid=2") {
		t.Error("doctor does not name the remedy")
	}
	write(t, "/proc/sys/kernel/perf_event_paranoid", "2")
	summary, err := run("record", "-F", "199", "-o", "/tmp/least.folded", "--", "known", "burn", "1000")
	if err != nil || strings.Contains(summary, "100.0% finished in user space") {
		t.Fatalf("the kernel did not walk: %v", err)
	}
	testkit.ReadFolded(t, "/tmp/least.folded").Matching(`;burn`).RequireShare(t, 0.99, inMain+`burn`)
}
