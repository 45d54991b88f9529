package symbolize

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	kernelPath = "[kernel.kallsyms]"
	// x86-64 keeps the kernel, its modules and BPF programs in the top 2 GB.
	kernelStart = 0xffffffff80000000
)

// Kernel names code in the running kernel, its modules and BPF programs. It is safe for concurrent use.
type Kernel struct {
	mu      sync.Mutex
	source  kernelSource
	objects map[string]*stack.Object
}

type kernelSource interface {
	// lookup returns the symbol at address, and its module, which is empty for the kernel proper.
	lookup(address uint64) (found symbol, module string, ok bool)
	close()
}

// NewKernel returns a Kernel, which does nothing until it is first used. Where it may load BPF it has the kernel
// name each address, which takes microseconds and no memory. Otherwise it reads /proc/kallsyms.
func NewKernel() *Kernel { return &Kernel{objects: map[string]*stack.Object{}} }

// Locate describes the code at a kernel address. It never returns nil.
func (k *Kernel) Locate(address uint64) *stack.Location {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.source == nil {
		if printer, err := newSymbolPrinter(); err == nil {
			k.source = printer
		} else {
			k.source = &kallsyms{path: "/proc/kallsyms"}
		}
	}
	location := &stack.Location{Kind: stack.Kernel, Address: address}
	if found, module, ok := k.source.lookup(address); ok {
		location.Object, location.FunctionStart, location.FunctionEnd = k.object(module), found.start, found.end
		location.Lines = []stack.Line{{Function: Demangle(found.name), SystemName: found.name}}
	}
	return location
}

// Close frees what the Kernel holds. Locations stay valid.
func (k *Kernel) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.source != nil {
		k.source.close()
		k.source = nil
	}
}

func (k *Kernel) object(module string) *stack.Object {
	object := k.objects[module]
	if object == nil {
		path, notesPath := kernelPath, "/sys/kernel/notes"
		if module != "" {
			path, notesPath = "["+module+"]", "/sys/module/"+module+"/notes/.note.gnu.build-id"
		}
		notes, _ := os.ReadFile(notesPath)
		object = &stack.Object{Path: path, BuildID: elffile.BuildIDIn(notes), Start: kernelStart, Limit: ^uint64(0)}
		k.objects[module] = object
	}
	return object
}

// parsePrinted reads the kernel's "%pS" form, "name+0x1c/0x90 [module]". An unknown address is printed as a number.
func parsePrinted(printed []byte, address uint64) (found symbol, module string, ok bool) {
	printed, _, _ = bytes.Cut(printed, []byte{0})
	place, module, _ := strings.Cut(string(printed), " ")
	name, extent, _ := strings.Cut(place, "+")
	offsetText, sizeText, _ := strings.Cut(extent, "/")
	offset, offsetErr := strconv.ParseUint(offsetText, 0, 64)
	size, sizeErr := strconv.ParseUint(sizeText, 0, 64)
	if offsetErr != nil || sizeErr != nil || offset >= size {
		return symbol{}, "", false
	}
	if module == "" && isBPFProgram(name) {
		module = "[bpf]" // as /proc/kallsyms has it
	}
	return symbol{name: name, start: address - offset, end: address - offset + size}, strings.Trim(module, "[]"), true
}

// isBPFProgram recognizes "bpf_prog_", a tag of 16 hex digits, and perhaps a name.
func isBPFProgram(name string) bool {
	rest, found := strings.CutPrefix(name, "bpf_prog_")
	tag, _, _ := strings.Cut(rest, "_")
	return found && len(tag) == 16 && isBuildID(tag)
}
