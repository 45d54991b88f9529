package main

import (
	"errors"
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
	"time"
)

// busyNode starts two compilers in a loop, PostgreSQL under pgbench, and pandoc. It returns what ends them.
func (s *session) busyNode(niceness int) (end func()) {
	database := s.database()
	loops := []*exec.Cmd{
		background("while :; do " + s.compileScript("clang-16") + "; " + s.compileScript("gcc") + "; done"),
		s.pandocLoop(),
		database,
	}
	for _, loop := range loops {
		check(loop.Start())
		check(syscall.Setpriority(syscall.PRIO_PGRP, loop.Process.Pid, niceness))
	}
	return func() {
		for _, loop := range loops {
			// The database's own processes leave the group, and end when its server does.
			endGroup(loop)
		}
	}
}

func (s *session) pandocLoop() *exec.Cmd {
	text := strings.Repeat("# A *title*\n\nSome [text](a.html), `code` and **more**.\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n", 2000)
	check(os.WriteFile(s.path("text.md"), []byte(text), 0o600))
	return background("while :; do pandoc -o /dev/null -t html " + s.path("text.md") + "; done")
}

func background(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// database makes a database, and returns a command that serves and loads it. It has a socket in the file system only.
func (s *session) database() *exec.Cmd {
	const nobody = 65534
	servers := must(filepath.Glob("/usr/lib/postgresql/*/bin/postgres"))
	if len(servers) == 0 {
		check(errors.New("PostgreSQL is not installed"))
	}
	directory := must(os.MkdirTemp(s.scratch, "database"))
	check(errors.Join(os.Chmod(s.scratch, 0o711), os.Chown(directory, nobody, nobody)))
	asOwner := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.Dir, cmd.Env = directory, []string{
			"PATH=" + filepath.Dir(servers[0]) + ":/usr/bin:/bin", "PGDATA=data", "PGHOST=" + directory, "PGDATABASE=postgres",
		}
		// The namespace takes the server's shared memory with it.
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Setpgid: true, Cloneflags: syscall.CLONE_NEWIPC, Credential: &syscall.Credential{Uid: nobody, Gid: nobody},
		}
		return cmd
	}
	run(asOwner(exec.Command("sh", "-c", "initdb --no-sync --auth=peer")))
	return asOwner(background(`postgres -k "$PGHOST" -h '' -F -c dynamic_shared_memory_type=mmap -c max_wal_size=64MB 2>log &
		until pg_isready -q; do sleep 1; done
		pgbench -iq 2>>log
		pgbench -c 2 -T 1000000 2>>log`))
}

// runningAgent is "stackweave agent" on a port of its own.
type runningAgent struct {
	cmd *exec.Cmd
	url string
}

// startAgent returns once the agent is sampling.
func (s *session) startAgent(directory string, args ...string) *runningAgent {
	if os.Getpid() != 1 {
		check(errors.New(`the agent samples all that it can see: run this with "make bench"`))
	}
	log := must(os.CreateTemp(s.scratch, "log"))
	defer func() { _ = log.Close() }()
	a := &runningAgent{cmd: exec.Command(s.stackweave, append([]string{"agent", "--data-dir", directory, "--listen", "127.0.0.1:0"}, args...)...)}
	a.cmd.Stderr = log
	check(a.cmd.Start())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		said := must(os.ReadFile(log.Name()))
		if match := regexp.MustCompile(`serving (http://\S+)/`).FindSubmatch(said); match != nil {
			a.url = string(match[1])
			return a
		}
		if time.Now().After(deadline) {
			a.stop(syscall.SIGKILL)
			check(fmt.Errorf("the agent did not start: %s", said))
		}
	}
}

// stop may be called again.
func (a *runningAgent) stop(signal syscall.Signal) {
	_ = a.cmd.Process.Signal(signal)
	_ = a.cmd.Wait()
}

func (a *runningAgent) get(path string) string {
	response := must(http.Get(a.url + path))
	defer func() { _ = response.Body.Close() }()
	body := string(must(io.ReadAll(response.Body)))
	if response.StatusCode != http.StatusOK {
		check(fmt.Errorf("%s: %s: %s", path, response.Status, body))
	}
	return body
}

// metrics returns each series by its name, without the prefix.
func (a *runningAgent) metrics() map[string]float64 {
	values := map[string]float64{}
	for _, match := range regexp.MustCompile(`(?m)^stackweave_(.+) (\S+)$`).FindAllStringSubmatch(a.get("/metrics"), -1) {
		values[match[1]] = must(strconv.ParseFloat(match[2], 64))
	}
	return values
}

func (a *runningAgent) proc(name string) string {
	return fmt.Sprintf("/proc/%d/%s", a.cmd.Process.Pid, name)
}

// sumOfDescriptors adds up a field of what the kernel says of the agent's descriptors of one kind.
func (a *runningAgent) sumOfDescriptors(kind, field string) (sum float64) {
	seen := map[string]bool{} // a map has a second descriptor while a runtime is loaded
	for _, path := range must(filepath.Glob(a.proc("fdinfo/*"))) {
		info, _ := os.ReadFile(path)
		if _, rest, ok := strings.Cut(string(info), "\n"+field+":"); ok && strings.Contains(string(info), kind+":") && !seen[string(info)] {
			seen[string(info)] = true
			sum += must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
		}
	}
	return sum
}
