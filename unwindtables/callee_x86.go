package unwindtables

import "golang.org/x/arch/x86/x86asm"

// verdict says whether a function returns.
type verdict uint8

const (
	mayReturn verdict = iota // the code does not tell
	returns
	neverReturns
)

const (
	maxCalleeDepth = 6
	maxCalleeSteps = 8000
)

// verdictOfCall says whether a call returns. depth counts the callees that are being judged around it.
func (a *analysis) verdictOfCall(call *instruction, depth int) verdict {
	target, direct := call.target()
	if !direct || depth == maxCalleeDepth {
		return mayReturn
	}
	found, known := a.verdicts[target]
	if !known {
		// This also stands for the function while it calls itself.
		a.verdicts[target] = mayReturn
		found = a.judge(target, depth)
		a.verdicts[target] = found
	}
	return found
}

// judge looks for a way from a function's entry to a return, first among those that cross no call.
func (a *analysis) judge(entry uint64, depth int) verdict {
	found, visited := neverReturns, map[uint64]bool{}
	offsets, calls := []uint64{entry}, []*instruction{}
	for len(offsets)+len(calls) > 0 {
		if len(offsets) == 0 {
			switch call := calls[0]; a.verdictOfCall(call, depth+1) {
			case returns:
				offsets = append(offsets, call.end())
			case mayReturn:
				// What lies beyond can still show that the function never returns, but not that it does.
				if offsets = append(offsets, call.end()); found == neverReturns {
					found = mayReturn
				}
			}
			calls = calls[1:]
			continue
		}
		offset := offsets[len(offsets)-1]
		offsets = offsets[:len(offsets)-1]
		if visited[offset] {
			continue
		}
		visited[offset] = true
		i := a.at(offset)
		if a.calleeSteps++; i == nil || a.calleeSteps > maxCalleeSteps {
			return mayReturn
		}
		switch target, direct := i.target(); {
		case i.Op == x86asm.RET && found == neverReturns:
			return returns
		case i.Op == x86asm.RET, i.Op == x86asm.JMP && !direct:
			return mayReturn
		case i.Op == x86asm.CALL:
			calls = append(calls, i)
		case i.Op == x86asm.JMP:
			offsets = append(offsets, target)
		case direct:
			offsets = append(offsets, target, i.end())
		case !endsFlow(i.Op):
			offsets = append(offsets, i.end())
		}
	}
	return neverReturns
}
