package export

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// numbering gives each distinct key a number, from 1 in the order of first use.
type numbering[K comparable] struct {
	keys    []K
	numbers map[K]uint64
}

func (n *numbering[K]) of(key K) uint64 {
	number, known := n.numbers[key]
	if !known {
		if n.numbers == nil {
			n.numbers = map[K]uint64{}
		}
		n.keys = append(n.keys, key)
		number = uint64(len(n.keys))
		n.numbers[key] = number
	}
	return number
}

// reserve makes room for more keys, which costs half of what growing to them would.
func (n *numbering[K]) reserve(more int) {
	numbers := make(map[K]uint64, len(n.keys)+more)
	maps.Copy(numbers, n.numbers)
	n.keys, n.numbers = slices.Grow(n.keys, more), numbers
}

// dictionary holds the tables that pprof and OTLP have in common. In both, number 0 stands for nothing.
type dictionary struct {
	strings         numbering[string]
	objects         numbering[stack.Object]
	locations       []*stack.Location
	locationNumbers stacktable.Memo[uint64]
	functions       numbering[function]
	// objectNumbers spares the locations that share an object the hashing of its content.
	objectNumbers map[*stack.Object]uint64
}

// function holds the numbers of its strings.
type function struct {
	name, systemName, pkg, file uint32
	startLine                   int
	unnamed                     bool
}

func (d *dictionary) text(s string) uint64 {
	if s == "" {
		return 0
	}
	return d.strings.of(s)
}

func (d *dictionary) locationNumber(l *stack.Location) uint64 {
	number, isNew := d.locationNumbers.At(l)
	if isNew {
		d.locations = append(d.locations, l)
		*number = uint64(len(d.locations))
	}
	return *number
}

func (d *dictionary) object(l *stack.Location) uint64 {
	if l.Object == nil {
		return 0
	}
	number := d.objectNumbers[l.Object]
	if number == 0 {
		if d.objectNumbers == nil {
			d.objectNumbers = map[*stack.Object]uint64{}
		}
		number = d.objects.of(*l.Object)
		d.objectNumbers[l.Object] = number
	}
	return number
}

// line returns the number of a location's i-th function, and its line. Code without a symbol is named by its place, so
// that no reader guesses a neighbour's name for it.
func (d *dictionary) line(l *stack.Location, i int) (uint64, stack.Line) {
	var line stack.Line
	if i < len(l.Lines) {
		line = l.Lines[i]
	}
	name := line.Function
	if name == "" || l.Approximate {
		if name = l.Name(i); l.Kind == stack.Kernel {
			name = strings.TrimSuffix(name, "_[k]")
		}
	}
	f := function{name: uint32(d.text(name)), pkg: uint32(d.text(line.Package)), startLine: line.StartLine, unnamed: line.Function == ""}
	if f.systemName, f.file = f.name, uint32(d.text(line.File)); line.SystemName != name {
		f.systemName = uint32(d.text(line.SystemName))
	}
	return d.functions.of(f), line
}

// labelSet identifies a map of labels. Samples share their maps, so work on one is done once.
type labelSet uintptr

func identify(labels map[string]string) labelSet { return labelSet(reflect.ValueOf(labels).Pointer()) }

func sortedKeys(labels map[string]string) []string { return slices.Sorted(maps.Keys(labels)) }
