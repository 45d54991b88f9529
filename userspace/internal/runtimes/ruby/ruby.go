// Package ruby reads CRuby 3.1 to 4.0 as it is shipped. bpf/runtime/ruby walks the same frames in the kernel.
package ruby

import (
	"encoding/binary"
	"fmt"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// Runtime is CRuby.
var Runtime = runtimes.Runtime{
	Name: "ruby", Optional: true, OnDemand: true, Recognise: recognise, Stitch: stitch,
	NewStepper: func(w runtimes.Walk) runtimes.Stepper { return stepper{w} },
}

// description is struct ruby_build. Its addresses are those that the file states.
type description struct {
	// Context points at the running execution context.
	Context runtimes.ThreadLocal
	// VM points at the virtual machine. It is zero if the collector's state was not found.
	VM uint32
	// Symbols holds the array that has the text of each ID.
	Symbols uint32
	// ClassPathID holds the ID of the variable in which Ruby 3.1 keeps a class's name.
	ClassPathID        uint32
	TextStart, TextEnd uint32
	// Objspace is in the virtual machine, and the next two are in that.
	Objspace, GCFlags, GCCount uint16
	// LastOperator is the last ID that is its own serial number.
	LastOperator uint16
	layout
	_ uint32
}

// layout is what differs between minor versions.
type layout struct {
	// Minor is 301 for Ruby 3.1.
	Minor      uint16
	FrameBytes uint16
	// Lines is where the body of an instruction sequence has its table of lines.
	Lines uint16
	// ClassPath and Attached are where a class has its name, and a singleton class its object. Singleton is a flag.
	ClassPath, Attached, Singleton uint16
}

// Ruby 3.2 keeps the names of classes behind shapes, which are not read.
var layouts = []layout{
	{Minor: 301, FrameBytes: 64, Lines: 120, Singleton: 1 << 12},
	{Minor: 302, FrameBytes: 64, Lines: 112},
	{Minor: 303, FrameBytes: 56, Lines: 112, ClassPath: 152, Attached: 128, Singleton: 1 << 12},
	{Minor: 304, FrameBytes: 56, Lines: 112, ClassPath: 152, Attached: 128, Singleton: 1 << 13},
	{Minor: 400, FrameBytes: 56, Lines: 112, ClassPath: 152, Attached: 136, Singleton: 1 << 13},
}

// build is one copy of Ruby.
type build struct {
	description
	// loopStart and loopEnd are the file offsets of rb_vm_exec, which runs each run of frames.
	loopStart, loopEnd uint64
}

func (b *build) Description() any { return &b.description }

func (b *build) IsLoop(offset uint64) bool { return b.loopStart <= offset && offset < b.loopEnd }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	exports := file.ELF.Exports()
	symbol, found := exports.Find("ruby_api_version")
	if !found {
		return nil, nil
	}
	// A program that links libruby can have a copy of that variable.
	if _, found := exports.Find("ruby_init"); !found {
		return nil, nil
	}
	var version [8]byte
	copy(version[:], file.ELF.Loaded(symbol.Value, uint64(len(version))))
	major, minor := uint64(binary.LittleEndian.Uint32(version[:])), uint64(binary.LittleEndian.Uint32(version[4:]))
	unread := &runtimes.Unread{Runtime: fmt.Sprintf("Ruby %d.%d", major, minor), Advice: "versions 3.1 to 4.0 are read"}
	for _, known := range layouts {
		if major != uint64(known.Minor/100) || minor != uint64(known.Minor%100) {
			continue
		}
		b := &build{description: description{layout: known}}
		if unread.Advice = b.study(file); unread.Advice == "" {
			return b, nil
		}
	}
	return nil, unread
}
