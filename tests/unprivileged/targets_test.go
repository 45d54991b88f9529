package unprivileged_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// serviceVariable is set only in a guest, to the path of testdata/service.c's program.
const serviceVariable = "STACKWEAVE_GUEST_SERVICE"

// machine runs the command where BPF cannot be had.
type machine struct {
	prefix  []string
	service string
}

// withoutCapabilities is root that may sample, but may not load BPF.
func withoutCapabilities(t *testing.T) machine {
	return machine{
		[]string{"setpriv", "--bounding-set=-bpf,-sys_admin", "--inh-caps=-bpf,-sys_admin", testkit.Stackweave(t)},
		testkit.Build(t, "service", "gcc", "-O2", "-pthread", "testdata/service.c"),
	}
}

func (m machine) command(t *testing.T, args ...string) *exec.Cmd {
	return testkit.Command(t, m.prefix[0], append(m.prefix[1:len(m.prefix):len(m.prefix)], args...)...)
}

// record goes on until the service has had enough CPU time, however busy the machine is.
func (m machine) record(t *testing.T, args ...string) testkit.Folded {
	t.Helper()
	all := testkit.Folded{}
	testkit.Eventually(t, "enough samples", func() bool {
		output := filepath.Join(t.TempDir(), "out.folded")
		summary, err := m.command(t, append([]string{"record", "-F", "199", "-d", "1s", "-o", output}, args...)...).CombinedOutput()
		if err != nil || !strings.Contains(string(summary), "without BPF") {
			t.Fatalf("%v: %s", err, summary)
		}
		for stack, count := range testkit.ReadFolded(t, output) {
			all[stack] += count
		}
		return isEnough(all)
	})
	return all
}

func isEnough(profile testkit.Folded) bool {
	return profile.Matching(`;serve;`).Total() >= 50 && profile.Matching(`;errand;`).Total() >= 50
}

func requireWhole(t *testing.T, profile testkit.Folded) {
	t.Helper()
	profile.Matching(`;burn`).RequireShare(t, 0.97, `^service;([^;\[]+;[^;]+;serve|_start;[^;]+;[^;]+;main;errand);burn`)
	profile.Matching(`^service;`).RequireShare(t, 0.8, `;burn`)
}

func (m machine) testProcess(t *testing.T) {
	service := testkit.Start(t, m.service)
	profile := m.record(t, "-p", strconv.Itoa(service.Process.Pid))
	requireWhole(t, profile)
	profile.RequireShare(t, 1, `^service\b`)
}

func (m machine) testAgent(t *testing.T) {
	testkit.Start(t, m.service)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	agent := m.command(t, "agent", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--interval", "500ms", "-F", "99")
	agent.Stderr = log
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	var said, url string
	testkit.Eventually(t, "the agent samples", func() bool {
		text, _ := os.ReadFile(log.Name())
		said, url = string(text), regexp.MustCompile(`http://[^/\s]+`).FindString(string(text))
		return url != ""
	})
	var profile testkit.Folded
	testkit.Eventually(t, "enough samples", func() bool {
		profile = fetch(t, url+"/api/v1/profile?format=folded&label=comm=service")
		return isEnough(profile)
	})
	requireWhole(t, profile)
	if _ = agent.Process.Signal(syscall.SIGTERM); agent.Wait() != nil || !strings.Contains(said, "without BPF") || !strings.Contains(said, "crashes") {
		t.Errorf("the agent must say what is missing, and end well: %v\n%s", agent.ProcessState, said)
	}
}

func fetch(t *testing.T, url string) testkit.Folded {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	path := filepath.Join(t.TempDir(), "out.folded")
	if err := os.WriteFile(path, body, 0o600); err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%v, %s: %s", err, response.Status, body)
	}
	return testkit.ReadFolded(t, path)
}

func TestRunningProcess(t *testing.T) {
	testkit.NeedRoot(t)
	withoutCapabilities(t).testProcess(t)
}

func TestOwnProcessAsAUser(t *testing.T) {
	h := newHome(t)
	testkit.Run(t, "gcc", "-O2", "-pthread", "testdata/service.c", "-o", h.path("service"))
	service := testkit.Command(t, h.path("service"))
	if os.Geteuid() == 0 {
		service.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if err := service.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = service.Wait() })
	if status, _ := h.record(t, "-F", "999", "-d", "1s", "-p", strconv.Itoa(service.Process.Pid)); status != 0 {
		t.Fatalf("status %d", status)
	}
	requireWhole(t, testkit.ReadFolded(t, h.path("out.folded")))
}

func TestWholeMachineAndNames(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	m := withoutCapabilities(t)
	testkit.Start(t, m.service)
	testkit.Start(t, "sh", "-c", "while :; do :; done")
	whole, named := m.record(t), m.record(t, "--comm", "service")
	requireWhole(t, whole)
	requireWhole(t, named)
	if whole.Matching(`^sh;`).Total() == 0 || len(named.Without(`^service\b`)) > 0 {
		t.Errorf("the whole machine lacks the shell, or the name let others in:\n%s", named.Without(`^service\b`))
	}
}

func TestCgroup(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	m := withoutCapabilities(t)
	group, err := os.MkdirTemp(testkit.OwnCgroup(t), "stackweave-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { testkit.Eventually(t, "the cgroup is empty", func() bool { return os.Remove(group) == nil }) })
	testkit.Start(t, "sh", "-c", fmt.Sprintf("echo $$ >%s/cgroup.procs; exec %s", group, m.service))
	testkit.Start(t, "sh", "-c", "while :; do :; done")
	profile := m.record(t, "--cgroup", group)
	requireWhole(t, profile)
	profile.RequireShare(t, 0.99, `^service\b`)
}

func TestAgent(t *testing.T) {
	if testkit.Confined(t) {
		withoutCapabilities(t).testAgent(t)
	}
}

func TestLinux510(t *testing.T) {
	if service := os.Getenv(serviceVariable); service != "" {
		m := machine{[]string{testkit.Stackweave(t)}, service}
		testkit.Run(t, "ifconfig", "lo", "up")
		t.Run("process", m.testProcess)
		t.Run("agent", m.testAgent)
		if findings, err := m.command(t, "doctor").Output(); err == nil || !regexp.MustCompile(`(?s)lacks bpf_loop.*serve every target`).Match(findings) {
			t.Errorf("doctor does not say what is missing and what works:\n%s", findings)
		}
		return
	}
	service, stackweave := withoutCapabilities(t).service, testkit.Stackweave(t)
	testkit.RunInGuest(t, "5.10", []string{service, stackweave}, serviceVariable+"="+service, "STACKWEAVE_BINARY="+stackweave)
}
