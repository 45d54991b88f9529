package proc

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"sort"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// DeletedSuffix is what the kernel adds to the path of a file that has lost its name.
	DeletedSuffix = " (deleted)"
	// VDSOName stands in place of a path for the kernel's shared library.
	VDSOName = "[vdso]"
	// MemoryFilePrefix begins the path of a file that memfd_create has made.
	MemoryFilePrefix = "/memfd:"
	// maxMapsLine is far above PATH_MAX, which nested directories can exceed.
	maxMapsLine = 1 << 20
)

// Mapping is one range of a process's memory.
type Mapping struct {
	Start, End, Offset uint64
	// Device and Inode are as the maps file shows them, which on overlayfs and btrfs is not as stat does.
	Device, Inode                  uint64
	Readable, Writable, Executable bool
	// Path is a file's path, a name such as "[stack]", or empty. It lacks the kernel's " (deleted)".
	Path    string
	Deleted bool
}

// IsFile reports whether a file backs the mapping.
func (m *Mapping) IsFile() bool { return strings.HasPrefix(m.Path, "/") }

// IsMemoryFile reports whether the file is one that no disk has ever held.
func (m *Mapping) IsMemoryFile() bool { return strings.HasPrefix(m.Path, MemoryFilePrefix) }

// IsVDSO reports whether the mapping is the kernel's shared library.
func (m *Mapping) IsVDSO() bool { return m.Path == VDSOName }

// Find returns the mapping that holds an address, or nil. The mappings must be in order.
func Find(mappings []Mapping, address uint64) *Mapping {
	i := sort.Search(len(mappings), func(i int) bool { return mappings[i].End > address })
	if i == len(mappings) || address < mappings[i].Start {
		return nil
	}
	return &mappings[i]
}

// Maps returns all of a process's mappings, in order and without overlaps. They are of one instant only if it is paused.
func Maps(pid int) ([]Mapping, error) { return readMaps(pid, false) }

// ExecutableMaps returns the mappings that hold code, in order.
func ExecutableMaps(pid int) ([]Mapping, error) { return readMaps(pid, true) }

func readMaps(pid int, codeOnly bool) ([]Mapping, error) {
	tid, err := LiveThread(pid)
	if err != nil {
		return nil, err
	}
	return readMapsFile(pathOf(tid, "maps"), codeOnly)
}

func readMapsFile(path string, codeOnly bool) ([]Mapping, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	mappings, err := parseMaps(file, codeOnly)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return mappings, nil
}

func parseMaps(r io.Reader, codeOnly bool) ([]Mapping, error) {
	var mappings []Mapping
	var rawPath, path string // a file's mappings are adjacent, and share one string
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 8<<10), maxMapsLine)
	lines.Split(splitAtNewline)
	for lines.Scan() {
		mapping, name, ok := parseMapping(lines.Bytes())
		if !ok {
			return nil, fmt.Errorf("malformed line %q", lines.Bytes())
		}
		if codeOnly && !mapping.Executable {
			continue
		}
		if len(name) > 0 {
			if string(name) != rawPath {
				rawPath = string(name)
				path = strings.ReplaceAll(rawPath, `\012`, "\n")
			}
			mapping.Path, mapping.Deleted = strings.CutSuffix(path, DeletedSuffix)
		}
		// The kernel writes the file in pieces. A range that changed between two of them comes again, and is newer.
		for len(mappings) > 0 && mappings[len(mappings)-1].End > mapping.Start {
			mappings = mappings[:len(mappings)-1]
		}
		mappings = append(mappings, mapping)
	}
	return mappings, lines.Err()
}

// splitAtNewline, unlike bufio.ScanLines, keeps a carriage return at the end of a file's name.
func splitAtNewline(data []byte, _ bool) (int, []byte, error) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, data[:i], nil
	}
	return 0, nil, nil
}

// parseMapping parses "start-end rwxp offset major:minor inode   name".
func parseMapping(line []byte) (m Mapping, name []byte, ok bool) {
	ok = true
	number := func(base uint64) (value uint64) {
		digits := 0
		for ; digits < len(line); digits++ {
			if c := line[digits]; c-'0' <= 9 {
				value = value*base + uint64(c-'0')
			} else if c-'a' <= 5 {
				value = value*base + uint64(c-'a'+10)
			} else {
				break
			}
		}
		ok = ok && digits > 0
		line = line[min(digits+1, len(line)):]
		return value
	}
	m.Start, m.End = number(16), number(16)
	if len(line) < len("rwxp ") {
		return m, nil, false
	}
	m.Readable, m.Writable, m.Executable = line[0] == 'r', line[1] == 'w', line[2] == 'x'
	line = line[len("rwxp "):]
	m.Offset = number(16)
	m.Device = unix.Mkdev(uint32(number(16)), uint32(number(16)))
	m.Inode = number(10)
	return m, bytes.TrimLeft(line, " "), ok && m.Start < m.End
}
