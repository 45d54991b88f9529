package symbolize

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"sort"
	"strconv"
	"sync"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxPerfMapSize    = 1 << 30
	maxPerfMapLine    = 16 << 10
	maxPerfMapEntries = 1 << 20
	// maxOverlap bounds the entries passed in search of the newest that covers an address.
	maxOverlap = 4096
)

// PerfMap names JIT code from a perf map: lines of "START SIZE name", in hex, which a runtime appends to
// /tmp/perf-PID.map. Where lines overlap the later one holds. It is safe for concurrent use.
type PerfMap struct {
	r io.ReaderAt

	mu      sync.Mutex
	entries []perfEntry // by start
	// read is the offset after the last whole line. tail holds the bytes before it, which change if the file is rewritten.
	read int64
	tail []byte
	// unended is the last line, if it has no end and is not just where a buffered writer has stopped.
	unended perfEntry
}

// perfEntry is one line. Its name stays in the file.
type perfEntry struct {
	start, end uint64
	// reach is the highest end of this entry and all before it.
	reach          uint64
	offset, length uint32
}

// NewPerfMap returns a PerfMap that follows r as it grows or is rewritten.
func NewPerfMap(r io.ReaderAt) *PerfMap { return &PerfMap{r: r} }

// Locate describes the code at a run-time address. It never returns nil.
func (m *PerfMap) Locate(address uint64) *stack.Location { return m.LocateAll([]uint64{address})[0] }

// LocateAll is Locate for many addresses, and looks only once for new lines.
func (m *PerfMap) LocateAll(addresses []uint64) []*stack.Location {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.update()
	locations := make([]*stack.Location, len(addresses))
	for i, address := range addresses {
		locations[i] = &stack.Location{Kind: stack.JIT, Address: address}
		if entry := m.newest(address); entry != nil {
			name := string(m.bytes(int64(entry.offset), int64(entry.length)))
			locations[i].FunctionStart, locations[i].FunctionEnd = entry.start, entry.end
			locations[i].Lines = []stack.Line{{Function: name, SystemName: name}}
			if isMangled(name) {
				locations[i].Lines[0].Function = Demangle(name)
			}
		}
	}
	return locations
}

// Memory estimates the bytes that the PerfMap holds.
func (m *PerfMap) Memory() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cap(m.entries) * int(unsafe.Sizeof(perfEntry{}))
}

func (m *PerfMap) newest(address uint64) (found *perfEntry) {
	if m.unended.start <= address && address < m.unended.end {
		return &m.unended
	}
	last := sort.Search(len(m.entries), func(i int) bool { return m.entries[i].start > address }) - 1
	for i := last; i >= max(0, last-maxOverlap) && m.entries[i].reach > address; i-- {
		if entry := &m.entries[i]; address < entry.end && (found == nil || entry.offset > found.offset) {
			found = entry
		}
	}
	return found
}

func (m *PerfMap) bytes(offset, length int64) []byte {
	data := make([]byte, length)
	n, _ := m.r.ReadAt(data, offset)
	return data[:n]
}

func (m *PerfMap) update() {
	const tailSize = 128
	known := int64(len(m.tail))
	now := m.bytes(m.read-known, known+1)
	if bytes.Equal(now, m.tail) && m.unended.end == 0 {
		return
	}
	if !bytes.HasPrefix(now, m.tail) {
		m.entries, m.read = nil, 0
	}
	if m.readLines() {
		m.order()
	}
	m.tail = m.bytes(max(0, m.read-tailSize), min(m.read, tailSize))
}

// readLines leaves a last line with no end to be read again, since its writer may be in the middle of it.
func (m *PerfMap) readLines() (added bool) {
	const writerBlock = 512
	lines := bufio.NewReaderSize(io.NewSectionReader(m.r, m.read, maxPerfMapSize-m.read), maxPerfMapLine)
	for tooLong := false; ; {
		line, err := lines.ReadSlice('\n')
		entry, valid := parsePerfLine(line)
		entry.offset, valid = entry.offset+uint32(m.read), valid && !tooLong
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			if m.unended = (perfEntry{}); valid && (m.read+int64(len(line)))%writerBlock != 0 {
				m.unended = entry
			}
			return added
		}
		if valid {
			m.entries, added = append(m.entries, entry), true
		}
		m.read, tooLong = m.read+int64(len(line)), err != nil
		if len(m.entries) > maxPerfMapEntries {
			slices.SortFunc(m.entries, func(a, b perfEntry) int { return cmp.Compare(b.offset, a.offset) })
			m.entries = m.entries[:maxPerfMapEntries/2]
		}
	}
}

func (m *PerfMap) order() {
	slices.SortFunc(m.entries, func(a, b perfEntry) int {
		if a.start != b.start {
			return cmp.Compare(a.start, b.start)
		}
		return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(b.offset, a.offset))
	})
	m.entries = slices.CompactFunc(m.entries, func(a, b perfEntry) bool { return a.start == b.start && a.end == b.end })
	reach := uint64(0)
	for i := range m.entries {
		reach = max(reach, m.entries[i].end)
		m.entries[i].reach = reach
	}
}

func parsePerfLine(line []byte) (perfEntry, bool) {
	start, rest, startValid := cutHex(line)
	size, rest, sizeValid := cutHex(rest)
	name := bytes.TrimRight(rest, " \t\r\n")
	entry := perfEntry{start: start, end: start + size, offset: uint32(len(line) - len(rest)), length: uint32(len(name))}
	return entry, startValid && sizeValid && entry.end > start && len(name) > 0
}

// cutHex takes a hex number, with or without "0x", and the blanks around it.
func cutHex(text []byte) (value uint64, rest []byte, valid bool) {
	text = bytes.TrimLeft(text, " \t")
	end := bytes.IndexAny(text, " \t")
	if end < 0 {
		return 0, nil, false
	}
	digits := text[:end]
	if len(digits) > 2 && digits[0] == '0' && digits[1]|0x20 == 'x' {
		digits = digits[2:]
	}
	value, err := strconv.ParseUint(string(digits), 16, 64)
	return value, bytes.TrimLeft(text[end:], " \t"), err == nil
}
