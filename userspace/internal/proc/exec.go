package proc

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// InExec reports whether a thread sleeps in a system call that replaces its program.
func InExec(tid int) bool {
	text, _ := os.ReadFile(pathOf(tid, "syscall"))
	first, _, _ := strings.Cut(string(text), " ")
	call, _ := strconv.Atoi(first)
	return call == unix.SYS_EXECVE || call == unix.SYS_EXECVEAT
}
