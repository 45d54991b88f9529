package unwindtables

import "golang.org/x/arch/x86/x86asm"

// endsFiber reports whether pc is the return address that the maker of a fiber plants under its first function, as
// Boost.Context and its copies do. A word of a corrupt stack must not pass for one, so all of this has to hold: no call
// precedes it, the code there ends the thread without a frame of its own, and code nearby takes its address.
func (a *analysis) endsFiber(pc uint64) bool {
	return a.neverGoesOn(pc) && !a.file.FollowsCall(pc) && a.isTakenNearby(pc)
}

// neverGoesOn reports whether a few instructions lead straight to a trap or an exit, and leave the stack alone. A
// function would have to align it for its calls.
func (a *analysis) neverGoesOn(pc uint64) bool {
	const longest = 12
	m := newMachine()
	for n, i := 0, a.at(pc); n < longest && i != nil; n, i = n+1, a.at(i.end()) {
		_, direct := i.target()
		switch {
		case i.Op == x86asm.HLT, i.Op == x86asm.UD2, m.number.exitsAt(i):
			return true
		case i.Op == x86asm.CALL:
			if a.verdictOfCall(i, 0) == neverReturns {
				return true
			}
		case direct, endsFlow(i.Op), i.isPadding():
			return false
		}
		if m.run(i, a.segment.shift); m.registers[rsp] != initial(rsp) {
			return false
		}
	}
	return false
}

// isTakenNearby reports whether an instruction close to pc loads its address.
func (a *analysis) isTakenNearby(pc uint64) bool {
	const reach, opLEA = 512, 0x8d
	for offset := pc - min(pc, reach); offset < pc+reach; offset++ {
		if code := a.from(offset); len(code) < 2 || code[1] != opLEA {
			continue
		}
		if i := a.at(offset); i != nil && i.Op == x86asm.LEA {
			if operand, _ := i.Args[1].(x86asm.Mem); operand.Base == x86asm.RIP && i.end()+uint64(int32(operand.Disp)) == pc {
				return true
			}
		}
	}
	return false
}
