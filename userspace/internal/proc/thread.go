package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/stack"
)

// NameAndState returns a thread's name and the kernel's letter for its state, which is zero once it is gone.
func NameAndState(tid int) (name string, state byte) {
	// Outside task/, the kernel would add up the times of all the process's threads for each one that we ask about.
	return readStat(unix.AT_FDCWD, pathOf(tid, "task/"+strconv.Itoa(tid)+"/stat"))
}

// NamesAndStates is NameAndState for many threads of one process, whose directory it looks up only once.
func NamesAndStates(pid int, tids []int, found func(tid int, name string, state byte)) {
	directory, err := unix.Open(pathOf(pid, "task"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		defer func() { _ = unix.Close(directory) }()
	}
	for _, tid := range tids {
		name, state := readStat(directory, strconv.Itoa(tid)+"/stat")
		if state == 0 { // it may be the directory that is gone, as it can be during an exec
			name, state = NameAndState(tid)
		}
		found(tid, name, state)
	}
}

func readStat(directory int, path string) (name string, state byte) {
	fd, err := unix.Openat(directory, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", 0
	}
	var buffer [128]byte // "tid (name) state …"
	n, _ := unix.Read(fd, buffer[:])
	_ = unix.Close(fd)
	text := buffer[:max(n, 0)]
	start, end := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if start < 0 || end < start || end+2 >= len(text) {
		return "", 0
	}
	return string(text[start+1 : end]), text[end+2]
}

// SleepingRegisters returns the registers that the kernel shows of a thread that sleeps, without stopping it: the
// stack and instruction pointers, and the arguments of its system call. It knows none of a running thread.
func SleepingRegisters(tid int) (registers stack.Registers) {
	text, _ := os.ReadFile(pathOf(tid, "syscall"))
	order := []stack.Register{stack.RDI, stack.RSI, stack.RDX, stack.R10, stack.R8, stack.R9, stack.RSP, stack.RIP}
	fields := strings.Fields(string(text)) // the call's number, then the end of that list
	if len(fields) < 2 || len(fields) > len(order)+1 {
		return registers
	}
	for i, register := range order[len(order)+1-len(fields):] {
		if value, err := strconv.ParseUint(fields[i+1], 0, 64); err == nil {
			registers.Set(register, value)
		}
	}
	return registers
}

// InExec reports whether a thread sleeps in a system call that replaces its program.
func InExec(tid int) bool {
	text, _ := os.ReadFile(pathOf(tid, "syscall"))
	first, _, _ := strings.Cut(string(text), " ")
	call, _ := strconv.Atoi(first)
	return call == unix.SYS_EXECVE || call == unix.SYS_EXECVEAT
}
