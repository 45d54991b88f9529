// Package perfmap names the code of any JIT compiler that writes /tmp/perf-PID.map.
package perfmap

import (
	"os"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// Runtime has no kernel half: such code is walked by its frame pointers.
var Runtime = runtimes.Runtime{Name: "perfmap", NameAddresses: func(process runtimes.Process) runtimes.AddressNamer {
	n := &namer{process: process}
	n.open()
	return n
}}

type namer struct {
	process runtimes.Process
	// file and names are nil until the process has written its map.
	file  *os.File
	names *symbolize.PerfMap
}

func (n *namer) open() {
	if n.file != nil {
		return
	}
	if file, err := n.process.OpenTemporary("perf-%d.map"); err == nil {
		n.file, n.names = file, symbolize.NewPerfMap(file)
	}
}

func (n *namer) Locate(addresses []uint64) []*stack.Location {
	if n.open(); n.names == nil {
		return nil
	}
	return n.names.LocateAll(addresses)
}

func (n *namer) Memory() int {
	if n.names == nil {
		return 0
	}
	return n.names.Memory()
}

func (n *namer) Release() {
	if n.names != nil {
		n.names = symbolize.NewPerfMap(n.file)
	}
}

func (n *namer) Close() {
	if n.file != nil {
		_ = n.file.Close()
	}
}
