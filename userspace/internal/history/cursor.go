package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/userspace/stack"
)

// A cursor's record has a fixed width and is overwritten in place, which needs no room on the disk.
const cursorFormat = "%020d %010d %010d\n"

// Window is how far a consumer may work ahead of its first unfinished part.
const Window = 32

// Progress tells which parts of an interval a consumer has dealt with. The zero value is none.
type Progress struct {
	first int
	// ahead has a bit for each part of the window, the lowest for first.
	ahead uint32
}

// First returns the first part that is not dealt with.
func (p Progress) First() int { return p.first }

// Has reports whether a part is dealt with.
func (p Progress) Has(part int) bool { return part < p.first || p.ahead>>(part-p.first)&1 != 0 }

// Add notes that a part in the window is dealt with.
func (p *Progress) Add(part int) {
	for p.ahead |= 1 << (part - p.first); p.ahead&1 != 0; p.ahead >>= 1 {
		p.first++
	}
}

// Cursor is a consumer's durable place in the history. The intervals ahead of it are kept, within the limits of age
// and size. Only one goroutine may move it.
type Cursor struct {
	history *History
	// name is that of its record. saving orders the writes to that, and is taken before the history's mutex.
	name   string
	saving sync.Mutex

	// The history's mutex guards the rest. done is the last interval that is dealt with, and sent has the parts of
	// the next that are.
	done   uint64
	sent   Progress
	missed uint64
	// unsaved is set while the record is missing or behind.
	unsaved bool
}

// Cursor returns the cursor of a name, which must be fit for a file. A new one starts after the newest interval. If the
// disk has no room for it, it lives in memory until there is some.
func (h *History) Cursor(name string) (*Cursor, error) {
	c, err := h.loadCursor(name)
	if err != nil {
		return nil, fmt.Errorf("open a cursor: %w", err)
	}
	if err = c.save(); isFull(err) {
		h.options.Log.Printf("%v; it waits in memory", err)
	} else if err != nil {
		return nil, err
	}
	return c, nil
}

func (h *History) loadCursor(name string) (*Cursor, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if cursor := h.cursors[name]; cursor != nil {
		return cursor, nil
	}
	c := &Cursor{history: h, name: "cursor_" + name}
	if err := c.load(); err != nil {
		return nil, err
	}
	// The newest intervals may have been passed and then lost. Their numbers must not come again.
	h.next = max(h.next, c.done+1)
	if c.sent != (Progress{}) {
		h.next = max(h.next, c.done+2)
	}
	h.cursors[name] = c
	return c, nil
}

func (c *Cursor) load() error {
	var text []byte
	record, err := c.history.store.open(c.name)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(record, 64))
		_ = record.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if c.parse(string(text)) {
		return nil
	}
	if len(text) > 0 {
		c.history.counters.Damaged++
		c.history.options.Log.Printf("%s is damaged; it starts again after the newest interval", c.history.store.path(c.name))
	}
	c.done, c.sent, c.unsaved = c.history.next-1, Progress{}, true
	return nil
}

func (c *Cursor) parse(record string) bool {
	if strings.Count(record, " ") == 1 { // the last field is optional
		record = strings.Replace(record, "\n", " 0000000000\n", 1)
	}
	_, err := fmt.Sscanf(record, "%d %d %d", &c.done, &c.sent.first, &c.sent.ahead)
	return err == nil && c.sent.first >= 0 && c.sent.ahead&1 == 0 &&
		record == fmt.Sprintf(cursorFormat, c.done, c.sent.first, c.sent.ahead)
}

// save writes the record if it is behind.
func (c *Cursor) save() error {
	c.saving.Lock()
	defer c.saving.Unlock()
	h := c.history
	h.mutex.Lock()
	record, unsaved := fmt.Appendf(nil, cursorFormat, c.done, c.sent.first, c.sent.ahead), c.unsaved
	c.unsaved = false
	h.mutex.Unlock()
	if !unsaved {
		return nil
	}
	err := h.store.overwrite(c.name, record)
	if err == nil {
		return nil
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	c.unsaved = true
	return fmt.Errorf("save a cursor: %w", err)
}

// Next waits for the oldest interval that is not Done, and returns it with what was last given to Sent for it.
func (c *Cursor) Next(ctx context.Context) (profile *stack.Profile, sent Progress, err error) {
	for {
		f, sent, grown := c.peek()
		if f == nil {
			select {
			case <-grown:
				continue
			case <-ctx.Done():
				return nil, Progress{}, ctx.Err()
			}
		}
		if profile, err := c.history.read(f, decodeProfile); err == nil {
			c.history.Name(profile)
			return profile, sent, nil
		} else if !errors.Is(err, errSetAside) {
			return nil, sent, err
		}
	}
}

// peek moves past intervals that are gone, and returns the next or nil.
func (c *Cursor) peek() (next *file, sent Progress, grown <-chan struct{}) {
	h := c.history
	h.mutex.Lock()
	defer h.mutex.Unlock()
	ahead := h.index.from(0, c.done+1)
	if len(ahead) == 0 {
		return nil, Progress{}, h.grown
	}
	if gone := ahead[0].first - 1 - c.done; gone > 0 {
		c.done, c.sent, c.missed = c.done+gone, Progress{}, c.missed+gone
	}
	return ahead[0], c.sent, nil
}

// Sent records which parts of the interval from Next are dealt with. It holds in memory even if saving fails.
func (c *Cursor) Sent(parts Progress) error { return c.move(0, parts) }

// Done moves past the interval from Next. It holds in memory even if saving fails.
func (c *Cursor) Done() error { return c.move(1, Progress{}) }

func (c *Cursor) move(intervals uint64, sent Progress) error {
	c.history.mutex.Lock()
	c.done, c.sent, c.unsaved = c.done+intervals, sent, true
	c.history.mutex.Unlock()
	return c.save()
}

// Pending returns the number of intervals ahead of the cursor.
func (c *Cursor) Pending() int {
	c.history.mutex.Lock()
	defer c.history.mutex.Unlock()
	return len(c.history.index.from(0, c.done+1))
}

// Missed returns the number of intervals that expired or were damaged before the cursor reached them.
func (c *Cursor) Missed() uint64 {
	c.history.mutex.Lock()
	defer c.history.mutex.Unlock()
	return c.missed
}
