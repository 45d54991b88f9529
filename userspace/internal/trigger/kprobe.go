package trigger

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// HasKernelProbes reports whether the kernel was built with kprobes.
func HasKernelProbes() bool { return pmu("kprobe").exists() }

func (e *Event) attachKernelProbe(program *ebpf.Program, target Target) (io.Closer, error) {
	if !HasKernelProbes() {
		return nil, errors.New("this kernel has no kprobes (CONFIG_KPROBE_EVENTS); a tracepoint may serve, see stackweave list")
	}
	weight, err := cABI.argument(e.weight)
	if err != nil {
		return nil, err
	}
	function, offset := splitOffset(e.name)
	probe, err := link.Kprobe(function, program, &link.KprobeOptions{Cookie: weight.cookie(target.Index), Offset: offset})
	if err == nil {
		return probe, nil
	}
	if functions, found := kernelFunctions(function); !found {
		return nil, fmt.Errorf("no function %s in /proc/kallsyms%s", function, suggest(function, functions))
	}
	return nil, fmt.Errorf("probe %s: %w", function, err)
}

// splitOffset reads NAME or NAME+OFFSET.
func splitOffset(spelling string) (name string, offset uint64) {
	if plus := strings.LastIndexByte(spelling, '+'); plus > 0 {
		if offset, err := strconv.ParseUint(spelling[plus+1:], 0, 32); err == nil {
			return spelling[:plus], offset
		}
	}
	return spelling, 0
}

func kernelFunctions(wanted string) (names []string, found bool) {
	text, _ := os.ReadFile("/proc/kallsyms")
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) >= 3 && strings.EqualFold(fields[1], "t") {
			names, found = append(names, fields[2]), found || fields[2] == wanted
		}
	}
	return names, found
}
