package bpf

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cilium/ebpf/asm"
)

// bpfFunction is what the verifier adds up along each chain of calls.
type bpfFunction struct {
	stackBytes int
	callees    []string
}

func functionsOf(instructions asm.Instructions) map[string]*bpfFunction {
	// Linux 6.1 rounds each frame up to this, and gives a function that calls bpf_loop three more words.
	const granule, loopBytes = 32, 24
	functions := map[string]*bpfFunction{}
	var current *bpfFunction
	var deepest, extra int
	for i, ins := range instructions {
		if name := ins.Symbol(); name != "" {
			current, deepest, extra = new(bpfFunction), 1, 0
			functions[name] = current
		}
		switch {
		case ins.IsFunctionReference():
			current.callees = append(current.callees, ins.Reference())
		case ins.IsBuiltinCall() && ins.Constant == int64(asm.FnLoop):
			extra = loopBytes
		case ins.Src == asm.RFP && ins.OpCode.Class().IsALU():
			next := instructions[i+1:]
			deepest = max(deepest, -int(next[slices.IndexFunc(next, func(n asm.Instruction) bool { return n.Dst == ins.Dst })].Constant))
		case ins.Src == asm.RFP || ins.Dst == asm.RFP:
			deepest = max(deepest, -int(ins.Offset))
		}
		current.stackBytes = (deepest + extra + granule - 1) / granule * granule
	}
	return functions
}

// Newer kernels allow deeper calls, so loading on this machine does not show this.
func TestCallsFitTheOldestVerifier(t *testing.T) {
	const mostFrames, mostBytes = 8, 512
	spec, err := loadBpf()
	if err != nil {
		t.Fatal(err)
	}
	for name, program := range spec.Programs {
		functions, faults := functionsOf(program.Instructions), map[string]bool{}
		var visit func(chain []string, name string, bytes int)
		visit = func(chain []string, name string, bytes int) {
			function := functions[name]
			chain, bytes = append(chain, fmt.Sprint(name, ":", function.stackBytes)), bytes+function.stackBytes
			if len(chain) > mostFrames || bytes > mostBytes {
				faults[fmt.Sprint(chain)] = true
				return
			}
			for _, callee := range function.callees {
				visit(chain, callee, bytes)
			}
		}
		visit(nil, name, 0)
		for chain := range faults {
			t.Errorf("more than %d frames or %d bytes of stack: %s", mostFrames, mostBytes, chain)
		}
	}
}
