package hotspot

import (
	"errors"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// These are HOTSPOT_BETWEEN and HOTSPOT_PARKED: the addresses of the fixed code that stands for the interpreter between
// two methods, and for a virtual thread's frames that still lie in the heap.
const between, parked = 1, 2

var errGone = errors.New("the code is gone")

// ReadCode implements runtimes.Scripted.
func (b *build) ReadCode(in *runtimes.Instance, id source.CodeID) (runtimes.Code, error) {
	memory := paged(in.Memory)
	memory.copied = in.Copied
	defer memory.forget()
	r := &runtimes.Reader{Memory: memory}
	switch id.Print >> kindShift {
	case kindFixed:
		if id.Address == parked {
			return runtimes.Fixed{Location: stack.NewMarker("parked frames")}, nil
		}
		return &stub{name: "interpreter"}, nil
	case kindMethod:
		head := b.readMethodHead(r, id.Address)
		if m := b.readMethod(r, &head); m != nil && r.Err == nil && (id.Print == head.print || id.Print == head.weakPrint) {
			return m, nil
		}
		return nil, errGone
	}
	found, used := b.readBlob(r.Memory, id.Address)
	if !used || found.Print != id.Print {
		return nil, errGone
	}
	if !found.isMethod() {
		return b.readStub(r, in.Bias, &found), r.Err
	}
	code := b.readCompiled(r, &found, in.Codes)
	if code == nil || len(memory.known) > 0 && !b.isStillThere(in.Memory, id) {
		return nil, errGone
	}
	code.isDense = b.isDense(in)
	return code, nil
}

// isStillThere vouches for what was read after the sample. What an nmethod refers to is freed only after it has lost its
// method or its block.
func (b *build) isStillThere(live runtimes.Memory, id source.CodeID) bool {
	memory := paged(live)
	defer memory.forget()
	again, used := b.readBlob(memory, id.Address)
	return used && again.Print == id.Print && wordAt(memory, id.Address+uint64(b.nmethodMethod)) != 0
}

// isDense goes by the flag as it was first seen. A tool that sets it later changes no code that is compiled by then.
func (b *build) isDense(in *runtimes.Instance) bool {
	id := source.CodeID{Address: in.Bias + b.debugEverywhere}
	dense, known := in.Codes.Shared(id).(bool)
	if !known && b.debugEverywhere != 0 {
		r := runtimes.Reader{Memory: in.Memory}
		if dense = r.Byte(id.Address) == 1; r.Err == nil {
			in.Codes.Share(id, dense)
		}
	}
	return dense
}
