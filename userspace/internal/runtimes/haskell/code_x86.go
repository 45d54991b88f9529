package haskell

import (
	"encoding/binary"
	"iter"
	"regexp"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	// The runtime is about 500 kB of C, and its largest function 40 kB. The rest is room for C that is linked in.
	maxCode     = 128 << 20
	maxFunction = 256 << 10

	opJump        = 0xe9
	opLoadAddress = 0x8d // lea
	opMoveToEAX   = 0xb8 // and the seven after it
	opMove        = 0xc7
)

// extent is a function, in file offsets.
type extent struct{ start, end uint64 }

// use is a place where code takes the address of a constant.
type use struct {
	function extent
	offset   uint64
}

// code is who calls whom, and who uses which string, in the C of a file. It comes from byte patterns and not from
// decoding: a false match needs the right opcode and the exact start of a function or a string.
type code struct {
	file    *elffile.File
	callers map[uint64][]extent // by the callee's start
	uses    map[string][]use
	stgRun  uint64
}

func readCode(file *elffile.File, functions iter.Seq2[uint64, uint64], constants map[string]uint64) *code {
	c := &code{file: file, callers: map[uint64][]extent{}, uses: map[string][]use{}}
	texts, low, high := map[uint64]string{}, ^uint64(0), uint64(0)
	for text, address := range constants {
		texts[address], low, high = text, min(low, address), max(high, address)
	}
	var extents []extent
	for start, end := range functions {
		extents, c.callers[start] = append(extents, extent{start, end}), nil
	}
	budget := uint64(maxCode)
	for _, function := range extents {
		size := function.end - function.start
		if size > min(budget, maxFunction) {
			continue
		}
		budget -= size
		c.scan(function, func(at, address uint64) {
			if address >= low && address <= high && texts[address] != "" {
				c.uses[texts[address]] = append(c.uses[texts[address]], use{function, at})
			}
		}, func(target uint64) {
			if callers, known := c.callers[target]; known && (callers == nil || callers[len(callers)-1] != function) {
				c.callers[target] = append(callers, function)
			}
		})
	}
	return c
}

// scan finds the instructions that load a constant address, and those that call or jump.
func (c *code) scan(within extent, refers func(at, address uint64), calls func(target uint64)) {
	bytes, err := c.file.Bytes(within.start, within.end-within.start)
	base, loaded := c.file.AddressOf(within.start)
	if err != nil || !loaded {
		return
	}
	if len(bytes) >= len(stgRunPrologue) && string(bytes[:len(stgRunPrologue)]) == stgRunPrologue {
		c.stgRun = within.start
	}
	for i := 1; i+4 <= len(bytes); i++ {
		value := binary.LittleEndian.Uint32(bytes[i:])
		at, relative := within.start+uint64(i), uint64(i+4)+uint64(int32(value))
		const modeAndBase, relativeToRIP, register = 0xc7, 0x05, 0x07
		switch last, before := bytes[i-1], bytes[max(i-2, 0)]; {
		case last == opCall || last == opJump:
			calls(within.start + relative)
		case before == opLoadAddress && last&modeAndBase == relativeToRIP:
			refers(at, base+relative)
		case last&^register == opMoveToEAX || before == opMove:
			refers(at, uint64(value))
		}
	}
}

// valueBeside returns the string of the given form whose address is taken nearest to the key's. The runtime passes
// each pair to one call, for "+RTS --info"; in the data the two can lie megabytes apart.
func (c *code) valueBeside(key string, form *regexp.Regexp) (value string) {
	const reach = 48
	nearest := uint64(reach)
	for _, use := range c.uses[key] {
		c.scan(extent{use.offset - reach, use.offset + reach}, func(at, address uint64) {
			distance := max(at, use.offset) - min(at, use.offset)
			r := reader{memory: image{c.file}}
			if text := r.text(address); distance < nearest && form.MatchString(text) {
				value, nearest = text, distance
			}
		}, func(uint64) {})
	}
	return value
}

func (c *code) usersOf(text string) (functions []extent) {
	for _, use := range c.uses[text] {
		functions = append(functions, use.function)
	}
	return functions
}

func (c *code) callersOf(functions []extent) (callers []extent) {
	const most = 64
	for _, function := range functions {
		for _, caller := range c.callers[function.start] {
			if len(callers) < most && caller != function && !slices.Contains(callers, caller) {
				callers = append(callers, caller)
			}
		}
	}
	return callers
}

// findCollector names the collector's outermost functions without symbols, which distributions strip.
func (c *code) findCollector() (collectors, coordinators []extent) {
	// Only GarbageCollect calls traverseWeakPtrList.
	leaders := c.callersOf(c.usersOf(weakPhase))
	runsHaskell := func(e extent) bool { return slices.Contains(c.callers[c.stgRun], e) }
	coordinators = slices.DeleteFunc(c.callersOf(leaders), runsHaskell)

	// gcWorkerThread shares with it a function that calls scavenge_one through one other.
	collectors = leaders
	for _, shared := range c.callersOf(c.callersOf(c.usersOf(scavenging))) {
		callers := c.callersOf([]extent{shared})
		if slices.ContainsFunc(callers, func(e extent) bool { return slices.Contains(leaders, e) }) {
			collectors = append(collectors, callers...)
		}
	}
	collectors = append(collectors, c.callersOf(c.usersOf(markingLate))...)
	return slices.DeleteFunc(collectors, runsHaskell), coordinators
}
