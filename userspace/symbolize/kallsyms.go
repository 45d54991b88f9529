package symbolize

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

const (
	// kallsymsLife is how long the list is trusted outside the kernel proper, where code comes and goes.
	kallsymsLife = 10 * time.Second
	// maxKernelFunction bounds a symbol that the next one does not, such as the last of a module.
	maxKernelFunction = 128 << 10
)

// kallsyms is the kernel's list of symbols, which gives no sizes.
type kallsyms struct {
	path    string
	read    time.Time
	entries []kallsymsEntry
	// text holds "name" or "name\t[module]" for each function.
	text []byte
}

// kallsymsEntry has no text if it is data, and serves only to end the function before it.
type kallsymsEntry struct {
	start          uint64
	offset, length uint32
}

func (k *kallsyms) lookup(address uint64) (symbol, string, bool) {
	found, module, ok := k.search(address)
	if (!ok || module != "") && time.Since(k.read) > kallsymsLife {
		k.load()
		return k.search(address)
	}
	return found, module, ok
}

func (k *kallsyms) search(address uint64) (symbol, string, bool) {
	next := sort.Search(len(k.entries), func(i int) bool { return k.entries[i].start > address })
	if next == 0 {
		return symbol{}, "", false
	}
	entry := k.entries[next-1]
	size := uint64(maxKernelFunction)
	if next < len(k.entries) {
		size = min(size, k.entries[next].start-entry.start)
	}
	name, module, _ := strings.Cut(string(k.text[entry.offset:][:entry.length]), "\t")
	return symbol{name: name, start: entry.start, end: entry.start + size}, strings.Trim(module, "[]"), name != "" && address-entry.start < size
}

func (k *kallsyms) load() {
	k.read, k.entries, k.text = time.Now(), k.entries[:0], k.text[:0]
	file, err := os.Open(k.path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		digits, rest, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		start, err := strconv.ParseUint(string(digits), 16, 64)
		if err != nil || len(rest) < 3 || start < kernelStart {
			continue // a reader without privilege is shown zeros
		}
		entry := kallsymsEntry{start: start, offset: uint32(len(k.text))}
		if strings.IndexByte("tTwW", rest[0]) >= 0 {
			entry.length, k.text = uint32(len(rest)-2), append(k.text, rest[2:]...)
		}
		k.entries = append(k.entries, entry)
	}
	// Of several names for one address the kernel lists its favourite first.
	slices.SortStableFunc(k.entries, func(a, b kallsymsEntry) int {
		return cmp.Or(cmp.Compare(a.start, b.start), prefer(a.length > 0, b.length > 0))
	})
	k.entries = slices.CompactFunc(k.entries, func(a, b kallsymsEntry) bool { return a.start == b.start })
}

func (k *kallsyms) close() {}
