package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// debianPython is the interpreter that is measured, unless $PYTHON names another.
const debianPython = "/usr/bin/python3"

func init() {
	benchmarks["walk-python"] = benchWalkPython
	benchmarks["py-spy"] = benchPySpy
}

// pythonChain returns a command that spins under so many distinct Python functions, once its standard input is closed.
func (s *session) pythonChain(depth int) string {
	var source strings.Builder
	for i := 1; i < depth-1; i++ {
		fmt.Fprintf(&source, "def handle_request_%d(a, b=0): return handle_request_%d(a + 1) + b\n", i, i+1)
	}
	fmt.Fprintf(&source, "def handle_request_%d(a):\n    while a: a = a %% 1000 + 1\nimport sys\nsys.stdin.read()\nhandle_request_1(1)\n", depth-1)
	check(os.WriteFile(s.path("chain.py"), []byte(source.String()), 0o600))
	return cmp.Or(os.Getenv("PYTHON"), debianPython) + " " + s.path("chain.py")
}

func benchWalkPython(s *session) { s.compareScript("Python", s.pythonChain(30)) }

// benchPySpy needs "MATRIX=python-spy tools/setup matrix".
func benchPySpy(s *session) {
	const seconds, rate = "5", "100"
	command := strings.Fields(s.pythonChain(30))
	start := func() *exec.Cmd { return exec.Command(command[0], command[1:]...) }
	s.compare("CPU time to record Python for 5 s at 100 Hz, to the flame graph", "ms", "py-spy record --native",
		func() float64 {
			workload := start()
			defer func() { _ = workload.Process.Kill() }()
			return 1000 * s.recordBeside(workload, "-F", rate, "-d", seconds, "-o", s.path("ours.svg")).cpu.Seconds()
		},
		func() float64 {
			workload := start()
			check(workload.Start())
			defer func() { _, _ = workload.Process.Kill(), workload.Wait() }()
			return 1000 * run(exec.Command("sh", "-c", `sleep 0.2; exec "$0" "$@"`, cache("conda/python-spy/bin/py-spy"), "record", "--native",
				"-r", rate, "-d", seconds, "-o", s.path("theirs.svg"), "-p", strconv.Itoa(workload.Process.Pid))).cpu.Seconds()
		})
}
