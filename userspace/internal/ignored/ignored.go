// Package ignored keeps ignored the signals that were ignored when the program started, as under nohup, under systemd
// or in a shell's background job, both for the program and for the commands that it starts.
package ignored

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/signal"
	"slices"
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
	image := mapSelf()
	defer func() { _ = syscall.Munmap(image) }()
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return none
	}
	contents := func(name string) []byte {
		if s := file.Section(name); s != nil && s.Offset+s.FileSize <= uint64(len(image)) {
			return image[s.Offset:][:s.FileSize]
		}
		return nil
	}
	symbols, names := contents(".symtab"), contents(".strtab")
	table, anchor := find(symbols, names, "runtime.fwdSig"), find(symbols, names, "os.Args")
	if table.Size != uint64(unsafe.Sizeof(none)) || anchor.Size == 0 {
		return none
	}
	// A variable whose address we know places the table, wherever the program was loaded.
	return *(*actions)(unsafe.Add(unsafe.Pointer(&os.Args), int64(table.Value-anchor.Value)))
}

// mapSelf returns our own file, or nil. Mapping it spares every command a copy of two megabytes.
func mapSelf() (image []byte) {
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil {
		image, _ = syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_PRIVATE)
	}
	return image
}

// find returns the symbol of a name, or a zero one. Every command pays for it, and decoding all takes ten times as long.
func find(symbols, names []byte, name string) (symbol elf.Sym64) {
	offset := bytes.Index(names, []byte("\x00"+name+"\x00")) + 1
	for entry := range slices.Chunk(symbols, elf.Sym64Size) {
		if offset > 0 && len(entry) == elf.Sym64Size && int(binary.LittleEndian.Uint32(entry)) == offset {
			_, _ = binary.Decode(entry, binary.LittleEndian, &symbol)
			break
		}
	}
	return symbol
}
