// Package php reads PHP 8.1 to 8.5 as it is shipped. bpf/runtime/php walks the same chain in the kernel.
package php

import (
	"bytes"
	"debug/elf"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// Runtime is PHP.
var Runtime = runtimes.Runtime{
	Name: "php", Optional: true, OnDemand: true, Recognise: recognise, Stitch: stitch,
	NewStepper: func(w runtimes.Walk) runtimes.Stepper { return stepper{w} },
}

const loopSymbol = "execute_ex"

// layout has the offsets in a zend_op_array that move between releases: last, opcodes, filename and line_start.
type layout struct{ FunctionLength, FunctionInstructions, FunctionFile, FunctionLines uint16 }

// releases also gives the offset of current_execute_data in executor_globals.
var releases = map[string]struct {
	currentFrame uint32
	layout
}{
	"8.1": {488, layout{68, 72, 144, 152}},
	"8.2": {488, layout{80, 88, 152, 160}},
	"8.3": {488, layout{76, 80, 144, 152}},
	"8.4": {488, layout{96, 104, 168, 176}},
	"8.5": {512, layout{96, 104, 168, 176}},
}

// description is struct php_build.
type description struct {
	// CurrentFrame is an address, or in a thread-safe build an offset in the thread's globals.
	CurrentFrame, TextStart, TextEnd uint32
	// GlobalsOffset is zero, or the address of the variable that says where those globals are in the thread's Cache.
	GlobalsOffset uint32
	Cache         runtimes.ThreadLocal
	// LoopBody is an address in the loop between its prologue and its epilogue, or zero. There the frame ends
	// LoopFrameBytes above the stack pointer, or above the frame pointer if the loop keeps one.
	LoopBody                    uint32
	LoopFrameBytes, LoopKeepsBP uint16
	layout
}

// build is one copy of PHP.
type build struct {
	description
	loop func() runtimes.Extents
}

func (b *build) Description() any          { return &b.description }
func (b *build) IsLoop(offset uint64) bool { return b.loop().Holds(offset) }

// Resumes makes the build runtimes.Paired. Each call of the loop has a run of its own.
func (b *build) Resumes(uint64) bool { return false }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	exports := file.ELF.Exports()
	loop, found := exports.Find(loopSymbol)
	if _, isPHP := exports.Find("zend_execute"); !found || !isPHP {
		return nil, nil
	}
	version := versionOf(file.ELF)
	release, known := releases[version]
	if !known {
		return nil, &runtimes.Unread{Runtime: strings.TrimSpace("PHP " + version), Advice: "versions 8.1 to 8.5 are read"}
	}
	b := &build{description: description{CurrentFrame: release.currentFrame, layout: release.layout}}
	if globals, found := exports.Find("executor_globals"); found {
		b.CurrentFrame += uint32(globals.Value)
	} else if offset, found := exports.Find("executor_globals_offset"); found && b.findThreadCache(file.ELF) {
		b.GlobalsOffset = uint32(offset.Value)
	} else {
		return nil, &runtimes.Unread{Runtime: "a thread-safe PHP", Advice: "this build does not say where a thread's globals are"}
	}
	for _, segment := range file.ELF.Progs {
		if segment.Type == elf.PT_LOAD && loop.Value-segment.Vaddr < segment.Filesz {
			b.TextStart, b.TextEnd = uint32(segment.Vaddr), uint32(segment.Vaddr+segment.Filesz)
		}
	}
	b.findLoopBody(file, loop)
	b.loop = sync.OnceValue(func() runtimes.Extents { return runtimes.FindLoop(file, loopSymbol) })
	return b, nil
}

// versionOf returns such as "8.2", or "". Before 8.3 only the header that PHP sends states it.
func versionOf(file *elffile.File) string {
	const header, piece, overlap, maxBytes = "X-Powered-By: PHP/", 256 << 10, 32, 64 << 20
	constants := file.Section(".rodata")
	for at := uint64(0); constants != nil && at < min(constants.Size, maxBytes); at += piece {
		data := file.Loaded(constants.Addr+at, min(piece+overlap, constants.Size-at))
		if _, version, _ := bytes.Cut(data, []byte(header)); len(version) > 3 && version[1] == '.' && version[3] == '.' {
			return string(version[:3])
		}
	}
	return ""
}
