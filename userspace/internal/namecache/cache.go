// Package namecache keeps locations on disk, so that an address is looked up once however often its names leave memory
// and the agent restarts. It is only a short cut: whatever cannot be read or written is looked up again.
package namecache

import (
	"bufio"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// One log may take a logShare of the limit, and is then begun again.
	logShare = 4
	// maxLimit keeps positions within 32 bits.
	maxLimit = 4 << 30
	// blockBytes is charged for each log, which bounds their number.
	blockBytes = 4 << 10
)

// Cache is a directory with a log for each executable file. It is safe for concurrent use, but a log is not.
type Cache struct {
	root  *os.Root
	limit int64
	hits  atomic.Int64

	mutex sync.Mutex
	// used is never below what the logs take.
	used int64
}

// New takes over a directory that nothing else writes to, and returns the cache in it. Its logs take up to limit bytes.
func New(directory *os.Root, limit int64) *Cache {
	c := &Cache{root: directory, limit: min(limit, maxLimit)}
	c.shrinkTo(c.limit)
	return c
}

// Hits returns how many locations have come from the logs. A nil cache has given none.
func (c *Cache) Hits() int64 {
	if c == nil {
		return 0
	}
	return c.hits.Load()
}

// Close closes the directory. A nil cache has nothing to close.
func (c *Cache) Close() error {
	if c == nil {
		return nil
	}
	return c.root.Close()
}

// shrinkTo removes the logs that were used longest ago.
func (c *Cache) shrinkTo(bytes int64) {
	entries, _ := fs.ReadDir(c.root.FS(), ".")
	var logs []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && IsKey(info.Name()) {
			logs = append(logs, info)
		}
	}
	slices.SortFunc(logs, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	c.used = 0
	for _, info := range logs {
		if size := info.Size() + blockBytes; c.used+size <= bytes || c.root.Remove(info.Name()) != nil {
			c.used += size
		}
	}
}

// Log is the locations of one file, in the order in which they were added.
type Log struct {
	cache *Cache
	key   Key
	// extents may be out of date, as when the log has been removed. So each record is checked as it is read.
	extents map[uint32]extent
}

type extent struct{ start, size uint32 }

// Log reads where the locations with a key are. It holds no descriptor.
func (c *Cache) Log(key Key) *Log {
	l := &Log{cache: c, key: key, extents: map[uint32]extent{}}
	file, err := c.root.OpenFile(string(key), os.O_RDWR, 0)
	if err != nil {
		return l
	}
	defer func() { _ = file.Close() }()
	var end uint32
	for records := bufio.NewReaderSize(file, 32<<10); int64(end) < c.limit/logShare; {
		head, _ := records.Peek(headBytes)
		offset, size, ok := parseHead(head)
		if passed, _ := records.Discard(int(size)); !ok || passed < int(size) {
			break
		}
		l.extents[offset], end = extent{end, size}, end+size
	}
	_ = file.Truncate(int64(end)) // a torn record would hide all that come after it
	_ = c.root.Chtimes(string(key), time.Time{}, time.Now())
	return l
}

// Memory estimates the bytes that the log holds. A nil log holds none.
func (l *Log) Memory() int64 {
	const entryBytes = 20
	if l == nil {
		return 0
	}
	return entryBytes * int64(len(l.extents))
}

// fill completes the locations at file offsets, which have their objects and addresses. It returns the indexes of those
// that it does not have.
func (l *Log) fill(offsets []uint64, locations []*stack.Location) (missing []int) {
	var file *os.File
	defer func() { _ = file.Close() }()
	var record []byte
	texts := map[string]string{}
	for i, offset := range offsets {
		at, known := l.extents[uint32(offset)]
		if known && file == nil {
			if file, _ = l.cache.root.Open(string(l.key)); file == nil {
				clear(l.extents)
			}
		}
		record = slices.Grow(record[:0], int(at.size))[:at.size]
		if known {
			_, err := file.ReadAt(record, int64(at.start))
			known = err == nil && decode(record, uint32(offset), locations[i], texts)
		}
		if !known {
			missing = append(missing, i)
		}
	}
	return missing
}

// add appends the locations at file offsets. It does not wait for the disk.
func (l *Log) add(offsets []uint64, locations []*stack.Location) {
	c := l.cache
	var records []byte
	added := make(map[uint32]extent, len(offsets))
	for i, offset := range offsets {
		longer := appendRecord(records, uint32(offset), locations[i])
		if size := len(longer) - len(records); size <= maxRecordBytes && int64(len(longer)) <= c.limit/logShare {
			added[uint32(offset)], records = extent{uint32(len(records)), uint32(size)}, longer
		}
	}
	if len(records) == 0 {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	needed := int64(len(records)) + blockBytes
	if c.used+needed > c.limit {
		if c.shrinkTo(c.limit - c.limit/logShare - blockBytes); c.used+needed > c.limit {
			return
		}
	}
	if start, ok := l.write(records); ok {
		for offset, at := range added {
			l.extents[offset] = extent{start + at.start, at.size}
		}
	}
}

// write returns where in the log it has put the records.
func (l *Log) write(records []byte) (start uint32, ok bool) {
	c := l.cache
	file, err := c.root.OpenFile(string(l.key), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return 0, false
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return 0, false
	}
	end := info.Size()
	if end+int64(len(records)) > c.limit/logShare {
		if end = 0; file.Truncate(0) != nil {
			return 0, false
		}
	}
	if end == 0 {
		clear(l.extents)
		c.used += blockBytes
	}
	c.used += int64(len(records))
	if _, err := file.WriteAt(records, end); err != nil {
		_ = file.Truncate(end)
		return 0, false
	}
	return uint32(end), true
}
