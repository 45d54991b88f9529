// Package ignored keeps ignored the signals that were ignored when the program started, as under nohup, under systemd
// or in a shell's background job, both for the program and for the commands that it starts.
package ignored

import (
	"debug/elf"
	"os"
	"os/signal"
	"syscall"
	"unsafe"
)

const ignoring = 1 // SIG_IGN

// actions holds a handler for each signal's number.
type actions [65]uintptr

// Keep ignores those signals again. Go leaves only SIGHUP, SIGINT and the signals of job control as it finds them.
func Keep() {
	for number, action := range inherited() {
		// Without these two no command could be waited for, and no goroutine preempted.
		if s := syscall.Signal(number); action == ignoring && s != syscall.SIGCHLD && s != syscall.SIGURG {
			signal.Ignore(s)
		}
	}
}

// inherited returns the actions that the runtime replaced before any Go code ran. Its own table is the only record of
// them, and nothing exports it, so it is looked up among our symbols. A stripped program finds nothing.
func inherited() (none actions) {
	file, err := elf.Open("/proc/self/exe")
	if err != nil {
		return none
	}
	defer func() { _ = file.Close() }()
	var table, anchor elf.Symbol
	symbols, _ := file.Symbols()
	for _, symbol := range symbols {
		switch symbol.Name {
		case "runtime.fwdSig":
			table = symbol
		case "os.Args":
			anchor = symbol
		}
	}
	if table.Size != uint64(unsafe.Sizeof(none)) || anchor.Size == 0 {
		return none
	}
	return *(*actions)(unsafe.Add(unsafe.Pointer(&os.Args), int64(table.Value-anchor.Value)))
}
