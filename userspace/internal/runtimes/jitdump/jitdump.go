// Package jitdump names the code of any JIT compiler that writes a jitdump file, and gives it lines. The format is in
// Linux's tools/perf/Documentation/jitdump-specification.txt.
package jitdump

import (
	"os"
	"path"
	"strings"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Runtime has no kernel half. There such code is walked by its frame pointers, and handed over where they fail.
var Runtime = runtimes.Runtime{Name: "jitdump", NameAddresses: func(process runtimes.Process) runtimes.AddressNamer {
	n := &namer{process: process}
	n.open()
	return n
}}

type namer struct {
	process runtimes.Process
	// file and dump are nil until the process has mapped its file, which is how a JIT makes it known.
	file *os.File
	dump *dump
	// asked spaces out the searches, since most processes have no such file and some have many mappings.
	asked uint
}

func isDump(file string) bool {
	file = path.Base(strings.TrimSuffix(file, " (deleted)"))
	return strings.HasPrefix(file, "jit-") && strings.HasSuffix(file, ".dump")
}

func (n *namer) open() {
	if n.asked++; n.file != nil || n.asked&(n.asked-1) != 0 {
		return
	}
	if file, err := n.process.OpenMapped(isDump); err == nil {
		n.file, n.dump = file, &dump{r: file}
	}
}

func (n *namer) Locate(addresses []uint64) []*stack.Location {
	if n.open(); n.dump == nil {
		return nil
	}
	n.dump.update()
	return n.dump.locate(addresses)
}

func (n *namer) Unwound(address uint64) (runtimes.Unwound, bool) {
	if n.dump == nil {
		return runtimes.Unwound{}, false
	}
	n.dump.update()
	return n.dump.unwound(address)
}

func (n *namer) Memory() int {
	if n.dump == nil {
		return 0
	}
	return cap(n.dump.entries)*int(unsafe.Sizeof(entry{})) + cap(n.dump.piece)
}

func (n *namer) Release() {
	if n.dump != nil {
		n.dump = &dump{r: n.file}
	}
}

func (n *namer) Close() {
	if n.file != nil {
		_ = n.file.Close()
	}
}
