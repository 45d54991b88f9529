package unwind_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// The layout of a scene.
const (
	fileBase       = 0x10_0000_0000
	jitBase        = 0x20_0000_0000
	unreadableBase = 0x30_0000_0000
	stackBase      = 0x7f00_0000_0000
)

// jitCode is push rbp; mov rbp, rsp; nops; ret; and room to read past it.
const jitCode = "\x55\x48\x89\xe5\x90\x90\x90\x90\x90\xc3\xcc\xcc\xcc"

const jitEntry, jitPushed, jitBody, jitReturn = jitBase, jitBase + 1, jitBase + 5, jitBase + 9

// scene is a made-up process: a real file, a little JIT code, a file that cannot be read, and a stack that a test writes.
type scene struct {
	image     []byte
	tables    *unwindtables.File
	labels    map[string]uint64
	registers stack.Registers
	stack     []byte
	// outside is the error for any other memory.
	outside error
}

func newScene(t testing.TB, path string) *scene {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	image, err := os.ReadFile(path)
	must(err)
	s := &scene{image: image, labels: map[string]uint64{}, outside: errors.New("not mapped")}
	s.tables, err = unwindtables.Open(bytes.NewReader(image), int64(len(image)))
	must(err)
	file, err := elf.NewFile(bytes.NewReader(image))
	must(err)
	symbols, err := file.Symbols()
	must(err)
	text := file.Section(".text")
	for _, symbol := range symbols {
		if symbol.Value-text.Addr < text.Size {
			s.labels[symbol.Name] = fileBase + symbol.Value - text.Addr + text.Offset
		}
	}
	return s
}

func framesScene(t testing.TB) *scene {
	t.Helper()
	return newScene(t, testkit.Build(t, "frames.so", "gcc", "-shared", "-nostdlib", "testdata/frames.s"))
}

// slot is the address of a word of the stack.
func slot(index int) uint64 { return stackBase + 8*uint64(index) }

// stop puts the thread at an instruction, with these words from rsp upwards. Its other registers hold 1.
func (s *scene) stop(pc uint64, words ...uint64) {
	for r := range stack.RIP {
		s.registers.Set(r, 1)
	}
	s.registers.Set(stack.RIP, pc)
	s.registers.Set(stack.RSP, stackBase)
	s.stack = nil
	for _, word := range words {
		s.stack = binary.LittleEndian.AppendUint64(s.stack, word)
	}
}

func (s *scene) walk(options unwind.Options) stack.Backtrace {
	return unwind.Walk(s.registers, s, options)
}

func (s *scene) Read(address uint64, into []byte) error {
	data, at := s.stack, address-stackBase
	if address < jitBase {
		data, at = s.image, address-fileBase
	} else if address < stackBase {
		data, at = []byte(jitCode), address-jitBase
	}
	if at >= uint64(len(data)) || copy(into, data[at:]) < len(into) {
		return s.outside
	}
	return nil
}

func (s *scene) Code(address uint64) (unwind.Mapping, bool) {
	for _, m := range [...]unwind.Mapping{
		{Start: fileBase, End: fileBase + uint64(len(s.image)), Tables: s.tables},
		{Start: jitBase, End: jitBase + 4096},
		{Start: unreadableBase, End: unreadableBase + 4096, Unreadable: true},
	} {
		if m.Start <= address && address < m.End {
			return m, true
		}
	}
	return unwind.Mapping{}, false
}
