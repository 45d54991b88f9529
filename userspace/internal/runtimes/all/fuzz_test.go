package all_test

import (
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// shipped is a real file that holds a runtime.
type shipped struct {
	number int
	file   *os.File
	size   int64
	build  runtimes.Scripted
	// read has the start and the length of each read that the runtime makes of the intact file.
	read [][2]int64
}

func openShipped(f *testing.F) (files []*shipped) {
	const libraries = "/usr/lib/x86_64-linux-gnu/"
	for _, wanted := range [][2]string{
		{"python", "/usr/bin/python3"}, {"hotspot", "/usr/lib/jvm/java-17-openjdk-amd64/lib/server/libjvm.so"}, {"v8", "/usr/bin/node"},
		{"ruby", libraries + "libruby-3.1.so.3.1"}, {"php", "/usr/bin/php"}, {"perl", "/usr/bin/perl"}, {"luajit", libraries + "libluajit-5.1.so.2"},
	} {
		// Debian's own node has V8 in a library.
		if found, _ := filepath.Glob(libraries + "libnode.so.*"); wanted[0] == "v8" && found != nil {
			wanted[1] = found[0]
		}
		file, err := os.Open(wanted[1])
		if err != nil {
			testkit.Skip(f, "%v", err)
		}
		f.Cleanup(func() { _ = file.Close() })
		s := &shipped{number: all.List.Number(wanted[0]), file: file}
		s.size, _ = file.Seek(0, io.SeekEnd)
		if s.build = s.recognise(s); s.build == nil {
			f.Fatalf("%s is not recognised", wanted[1])
		}
		files = append(files, s)
	}
	return files
}

func (s *shipped) ReadAt(into []byte, offset int64) (int, error) {
	if s.build == nil && len(into) > 0 {
		s.read = append(s.read, [2]int64{offset, int64(len(into))})
	}
	return s.file.ReadAt(into, offset)
}

// recognise also asks for what a build reads only when it is needed. No guard hides a panic here.
func (s *shipped) recognise(r io.ReaderAt) runtimes.Scripted {
	parsed, err := elffile.Open(r, s.size)
	if err != nil {
		return nil
	}
	runtime := all.List[s.number]
	build, _ := runtime.Recognise(&runtimes.File{ELF: parsed, Tables: func() (*unwindtables.File, error) { return unwindtables.Open(r, s.size) }})
	if interpreter, ok := build.(runtimes.Interpreter); ok {
		interpreter.IsLoop(0)
	}
	if paired, ok := build.(runtimes.Paired); ok {
		paired.Resumes(0)
	}
	scripted, _ := build.(runtimes.Scripted)
	return scripted
}

// damaged is a shipped file with changes. Each nine bytes choose one of its reads, a place in that, and four new bytes.
type damaged struct {
	*shipped
	changes []byte
}

func (d damaged) ReadAt(into []byte, offset int64) (int, error) {
	n, err := d.file.ReadAt(into, offset)
	for c := d.changes; len(c) >= 9; c = c[9:] {
		read := d.read[int(binary.LittleEndian.Uint16(c))%len(d.read)]
		place := read[0] + int64(binary.LittleEndian.Uint32(c[1:])>>8)%read[1] - offset
		for i := max(place, 0); i < min(place+4, int64(n)); i++ {
			into[i] = c[5+i-place]
		}
	}
	return n, err
}

func addRandom(f *testing.F, files, size int, limit uint) {
	random := rand.New(rand.NewPCG(1, 2))
	for which := range 2 * files {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(random.UintN(limit))
		}
		f.Add(uint8(which), data)
	}
}

func FuzzRecognise(f *testing.F) {
	files := openShipped(f)
	addRandom(f, len(files), 27, 256)
	f.Fuzz(func(t *testing.T, which uint8, changes []byte) {
		s := files[int(which)%len(files)]
		if build := s.recognise(damaged{s, changes[:min(len(changes), 9*32)]}); build != nil && binary.Size(build.Description()) != binary.Size(s.build.Description()) {
			t.Errorf("a description of another size: %+v", build.Description())
		}
	})
}

// bias is where the runtime's file is in a process.
const bias = 1 << 40

// process has a runtime, and a heap that is also its stack, its JIT's code and the runtime's variables.
type process struct {
	heap     testkit.Heap
	instance runtimes.Instance
}

func (p *process) Read(address uint64, into []byte) error {
	if address-bias < 1<<32 {
		address = testkit.HeapStart + address%4096
	}
	if len(into) > 1<<16 {
		return errors.New("not mapped")
	}
	return p.heap.Read(address, into)
}

func (p *process) Code(address uint64) (unwind.Mapping, bool) {
	return unwind.Mapping{Start: testkit.HeapStart, End: testkit.HeapStart + 4096}, address-testkit.HeapStart < 4096
}

func (p *process) Instance(number int) *runtimes.Instance {
	if number != p.instance.Number {
		return nil
	}
	return &p.instance
}

// FuzzSteppers walks code that a JIT has made, with the layout of a real build and memory that holds anything.
func FuzzSteppers(f *testing.F) {
	files := openShipped(f)
	addRandom(f, len(files), 61, 200)
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		const maxFrames = 64
		s, p := files[int(which)%len(files)], &process{heap: data}
		p.instance = runtimes.Instance{Number: s.number, Build: s.build, Bias: bias, Memory: p, Codes: new(runtimes.Codes)}
		var registers stack.Registers
		for r, words := range data[:min(len(data), int(stack.RIP)+1)] {
			registers.Set(stack.Register(r), testkit.HeapStart+8*uint64(words))
		}
		backtrace := unwind.Walk(registers, p, unwind.Options{MaxFrames: maxFrames, FromCall: which&128 != 0})
		if len(backtrace.Frames) > maxFrames+1 {
			t.Errorf("%d frames", len(backtrace.Frames))
		}
	})
}
