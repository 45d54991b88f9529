package hotspot

import (
	"cmp"
	"math"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// As in hotspot.h.
const (
	senderSP, frameMethod                     = 1 * wordSize, 3 * wordSize
	localsBytes, argumentBytes, callStubBytes = 1 << 19, 4096, 256
	pushedWords                               = 11
	entryPlaces, stackAlignment               = 16, 16
	// How the names of blobs begin.
	adaptersName, routinesName = "I2C/", "Stub"
)

// stepper takes the steps of hotspot.h, whose comments hold here too. The stack is the sample's, but all else is read
// as it is now.
type stepper struct {
	runtimes.Walk
	*codeCache
	in   *runtimes.Instance
	blob blob

	// These are of one step. code is what the frame runs, if that is to be shown.
	frame   *stack.Frame
	sp, bp  uint64
	code    source.ScriptFrame
	failure stack.Reason
}

func (s *stepper) Step(occasion runtimes.Occasion) (stack.Reason, bool) {
	if occasion != runtimes.NoFile || !s.load() {
		return "", false
	}
	frames := s.Frames()
	s.frame = &(*frames)[len(*frames)-1]
	if !s.isCode(s.frame.Site()) {
		return "", false
	}
	s.sp, s.bp, s.code, s.failure = s.frame.SP, s.frame.FP, source.ScriptFrame{}, ""
	outcome := s.step()
	var location *stack.Location
	if s.code.Runtime = uint8(s.in.Number); s.code.Address != 0 {
		location = s.in.Locate(s.code)
	}
	if location != nil {
		s.frame.Runtime, s.frame.Location, s.frame.Method = name, location, stack.ByRuntime
	} else if outcome == "" || len(*frames) > 1 {
		*frames = (*frames)[:len(*frames)-1]
	}
	return outcome, true
}

func (s *stepper) load() bool {
	if s.codeCache == nil {
		if s.in = s.Instance(name); s.in == nil {
			return false
		}
		s.codeCache = s.in.Build.(*build).openCodeCache(paged(s.in.Memory), s.in.Bias)
	}
	return true
}

func (s *stepper) step() stack.Reason {
	site := s.frame.Site()
	switch {
	case s.isInterpreter(site):
		return s.stepInterpreted()
	case s.frame.PC == s.callReturn && !s.frame.Exact:
		return s.popByRBP()
	case site-s.blob.Address >= s.blob.size:
		found, ok := s.findBlob(site)
		if !ok {
			return s.fail()
		}
		s.blob = found
	}
	if s.blob.isMethod() {
		return s.stepCompiled()
	}
	return s.stepStub()
}

func (s *stepper) fail() stack.Reason { return cmp.Or(s.failure, stack.BadScriptStack) }

// word reads the stack, and keeps the first failure.
func (s *stepper) word(address uint64) uint64 {
	word, failure := s.Word(address)
	s.failure = cmp.Or(s.failure, failure)
	return word
}

// peek is word for what is only tried.
func (s *stepper) peek(address uint64) uint64 {
	word, _ := s.Word(address)
	return word
}

func (s *stepper) register(r stack.Register) uint64 {
	value, _ := s.frame.Registers.Get(r)
	return value
}

// move sets a caller that has the same rbp. slot is where the return address is, or zero.
func (s *stepper) move(pc, slot, sp uint64) stack.Reason {
	s.NewCaller()
	s.SetCaller(stack.RBP, s.bp, 0)
	return s.setCaller(pc, slot, sp)
}

func (s *stepper) setCaller(pc, slot, sp uint64) stack.Reason {
	isStub := s.code.Address == 0 || s.code.Print>>kindShift == kindStub
	if s.failure != "" || sp < s.sp || sp == s.sp && !s.frame.Exact || !isStub && !s.isCode(pc-1) {
		return s.fail()
	}
	s.SetCaller(stack.RIP, pc, slot)
	s.SetCaller(stack.RSP, sp, 0)
	s.frame.CFA = sp
	return s.CheckCaller(false)
}

// pop steps a frame that ends in rbp and the return address. sp is the caller's, or zero for what lies above those.
func (s *stepper) pop(cfa, sp uint64) stack.Reason {
	s.NewCaller()
	s.SetCaller(stack.RBP, s.word(cfa-2*wordSize), cfa-2*wordSize)
	return s.setCaller(s.word(cfa-wordSize), cfa-wordSize, cmp.Or(sp, cfa))
}

func (s *stepper) popByRBP() stack.Reason { return s.pop(s.bp+2*wordSize, 0) }

func (s *stepper) isReturn(pc uint64) bool {
	return s.isInterpreter(pc) || s.isCode(pc) && s.followsCall(pc)
}

// interpretedAtRBP reports whether rbp is that of a whole frame of the interpreter's.
func (s *stepper) interpretedAtRBP() (code source.ScriptFrame, head methodHead, ok bool) {
	slot := s.bp - uint64(s.FrameBCP)
	if slot-s.sp >= localsBytes {
		return code, head, false
	}
	r := &runtimes.Reader{Memory: s.memory}
	code.Address = s.peek(s.bp - frameMethod)
	head = s.readMethodHead(r, code.Address)
	bytecode, ok := s.bytecodeAt(&head, s.peek(slot))
	code.Print, code.Position = head.print, uint32(bytecode)
	return code, head, ok && r.Err == nil
}

func (s *stepper) stepInterpreted() stack.Reason {
	if s.frame.Exact {
		if outcome, claimed := s.stepBetween(); claimed {
			return outcome
		}
	}
	code, head, ok := s.interpretedAtRBP()
	if !ok {
		if _, failure := s.Word(s.bp); failure == stack.StackCopyEnded {
			return failure
		}
		return s.fail()
	}
	if bcp := s.register(stack.R13); s.frame.Exact && bcp>>16 != 0 {
		if bytecode, ok := s.bytecodeAt(&head, bcp); ok {
			code.Position = uint32(bytecode)
		}
	}
	s.code = code
	return s.pop(s.bp+2*wordSize, s.word(s.bp-senderSP))
}

func (s *stepper) stepBetween() (_ stack.Reason, claimed bool) {
	sender, pc := s.register(stack.R13), s.peek(s.sp)
	isEntering, inRegister := sender-s.sp < localsBytes, s.register(stack.RAX)
	if s.bp-s.sp < uint64(s.FrameBCP) {
		if s.code.Address = between; s.bp != s.sp {
			sender = s.word(s.bp - senderSP)
		}
		return s.pop(s.bp+2*wordSize, sender), true
	}
	if !isEntering {
		sender, inRegister = s.register(stack.RBX), sender
	} else if pc == s.bp {
		pc = s.peek(s.sp + wordSize)
	}
	if !s.isReturn(pc) {
		pc = inRegister
	}
	if sender-s.sp >= localsBytes || !s.isReturn(pc) {
		return "", false
	}
	if s.code.Address = between; s.isInterpreter(pc) {
		sender = s.sp
	}
	return s.move(pc, 0, sender), true
}

func (s *stepper) stepCompiled() stack.Reason {
	offset := s.frame.PC - s.blob.Address
	if s.frame.Exact {
		s.code = source.ScriptFrame{CodeID: s.blob.CodeID, Position: uint32(2*offset+1) & source.MaxPosition}
		return s.stepInterrupted()
	}
	if offset == s.blob.deoptHandler || offset == s.blob.deoptHandleHandler {
		offset = s.word(s.sp+s.blob.originalPC) - s.blob.Address
	}
	s.code = source.ScriptFrame{CodeID: s.blob.CodeID, Position: uint32(2*offset) & source.MaxPosition}
	outcome := s.pop(s.sp+s.blob.frameBytes, 0)
	// The code may have been replaced since the sample, and then its size is unlikely to fit.
	if outcome != "" {
		s.code.Address = 0
	}
	return outcome
}

func (s *stepper) stepInterrupted() stack.Reason {
	now, cfa := bare, s.sp+s.blob.frameBytes
	if s.blob.frameBytes != 0 {
		now = s.shapeAt(s.frame.PC, s.frame.PC-s.blob.Address < s.blob.frameComplete)
	}
	switch now {
	case bare:
		cfa = s.sp + wordSize
		fallthrough
	case unsaved:
		return s.move(s.word(cfa-wordSize), cfa-wordSize, cfa)
	case pushed:
		cfa = s.sp + 2*wordSize
	}
	switch {
	case s.isCode(s.word(cfa - wordSize)):
	case s.isReturn(s.peek(cfa)):
		cfa += wordSize
	case s.isReturn(s.peek(cfa + wordSize)):
		cfa += 2 * wordSize
	}
	return s.pop(cfa, 0)
}

func (s *stepper) stepStub() stack.Reason {
	site, cfa, now, words := s.frame.Site(), s.sp+s.blob.frameBytes, whole, uint64(1)
	if s.frame.Exact {
		now, words = s.shapeAt(site, false), pushedWords
	} else if cfa == s.sp && !s.followsCall(s.frame.PC) {
		return s.stepToCarrier()
	}
	s.code = source.ScriptFrame{CodeID: s.blob.CodeID, Position: uint32(site-s.blob.Address) & source.MaxPosition}
	hasPointer, isEarly := s.hasFramePointer(), s.frame.Exact && site-s.blob.Address < s.blob.frameComplete
	switch {
	case cfa == s.sp && !s.frame.Exact && s.isNamed(adaptersName):
		slot := s.register(stack.R13)
		return s.move(s.word(slot), slot, slot+wordSize)
	case now == pushed:
		return s.pop(s.sp+2*wordSize, 0)
	case now == bare:
		return s.move(s.word(s.sp), s.sp, s.sp+wordSize)
	case site+callStubBytes-s.callReturn < callStubBytes*3/2:
		return s.popByRBP()
	case cfa == s.sp && !s.isNamed(routinesName) && s.mayCallStub(s.peek(s.sp)):
		return s.stepFrameless(s.sp)
	case cfa == s.sp && s.bp-s.sp < argumentBytes && s.peek(s.bp+wordSize) == math.MaxUint64:
		slot := s.bp + 2*wordSize
		s.bp = s.word(s.bp)
		return s.move(s.word(slot), slot, slot+wordSize)
	case hasPointer && s.bp < cfa:
		return s.popByRBP()
	case cfa != s.sp && !isEarly && s.isCode(s.peek(cfa-wordSize)):
		return s.pop(cfa, 0)
	case hasPointer:
		return s.popByRBP()
	}
	for i := range words + 1 {
		if slot := s.sp + i*wordSize; s.mayCallStub(s.peek(slot)) {
			return s.stepFrameless(slot)
		}
	}
	if s.frame.Exact || s.isCode(s.peek(s.bp+wordSize)) {
		return s.fail()
	}
	return s.popByRBP()
}

func (s *stepper) isNamed(start string) bool {
	r := runtimes.Reader{Memory: s.memory}
	return string(r.Fill(s.blob.name, make([]byte, len(start)))) == start
}

func (s *stepper) stepToCarrier() stack.Reason {
	size := uint64(s.EntryBytes)
	for i := range uint64(entryPlaces) {
		entry := (s.sp+stackAlignment-1)&^(stackAlignment-1) + i*stackAlignment
		if size != 0 && s.isReturn(s.peek(entry+size+wordSize)) {
			s.code.Address = parked
			return s.pop(entry+size+2*wordSize, 0)
		}
	}
	return s.fail()
}

func (s *stepper) hasFramePointer() bool {
	if s.bp-s.sp >= localsBytes || !s.isReturn(s.peek(s.bp+wordSize)) {
		return false
	}
	_, _, isInherited := s.interpretedAtRBP()
	return !isInherited
}

func (s *stepper) mayCallStub(pc uint64) bool {
	return s.isReturn(pc) || pc-s.in.Bias < s.Heaps && s.followsCall(pc)
}

func (s *stepper) stepFrameless(slot uint64) stack.Reason {
	pc, sp := s.word(slot), slot+wordSize
	if s.isInterpreter(pc) || !s.isCode(pc) {
		return s.move(pc, slot, sp)
	}
	if sender := s.register(stack.R13); s.frame.Exact && sender-sp < argumentBytes && s.isNamed(adaptersName) {
		sp = sender
	}
	return s.move(pc, slot, sp+s.poppedAfter(pc))
}
