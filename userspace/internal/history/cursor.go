package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/stackweave/stackweave/userspace/stack"
)

// A cursor's record has a fixed width and is overwritten in place, which needs no room on the disk.
const cursorFormat = "%020d %010d\n"

// Cursor is a consumer's durable place in the history. The intervals ahead of it are kept, within the limits of age
// and size. Only one goroutine may move it.
type Cursor struct {
	history *History
	record  *os.File

	// The history's mutex guards the rest. done is the last interval that is dealt with, and sent counts the parts of
	// the next that are.
	done   uint64
	sent   int
	missed uint64
}

// Cursor returns the cursor of a name, which must be fit for a file. A new one starts after the newest interval.
func (h *History) Cursor(name string) (*Cursor, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if cursor := h.cursors[name]; cursor != nil {
		return cursor, nil
	}
	record, err := h.store.root.OpenFile("cursor_"+name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open a cursor: %w", err)
	}
	c := &Cursor{history: h, record: record}
	if err := c.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("open a cursor: %w", err), record.Close())
	}
	// The newest intervals may have been passed and then lost. Their numbers must not come again.
	h.next = max(h.next, c.done+1+uint64(min(c.sent, 1)))
	h.cursors[name] = c
	return c, nil
}

func (c *Cursor) load() error {
	text, err := io.ReadAll(io.LimitReader(c.record, 64))
	if err != nil {
		return err
	}
	_, err = fmt.Sscanf(string(text), "%d %d", &c.done, &c.sent)
	if err == nil && c.sent >= 0 && fmt.Sprintf(cursorFormat, c.done, c.sent) == string(text) {
		return nil
	}
	if len(text) > 0 {
		c.history.counters.Damaged++
		c.history.options.Log.Printf("%s is damaged; it starts again after the newest interval", c.record.Name())
	}
	c.done, c.sent = c.history.next-1, 0
	if err := c.record.Truncate(0); err != nil {
		return err
	}
	return errors.Join(c.save(c.done, c.sent), c.history.store.directory.Sync())
}

func (c *Cursor) save(done uint64, sent int) error {
	_, err := c.record.WriteAt(fmt.Appendf(nil, cursorFormat, done, sent), 0)
	if err == nil {
		err = c.record.Sync()
	}
	if err != nil {
		return fmt.Errorf("save a cursor: %w", err)
	}
	return nil
}

// Next waits for the oldest interval that is not Done, and returns it with the number last given to Sent for it.
func (c *Cursor) Next(ctx context.Context) (profile *stack.Profile, sent int, err error) {
	for {
		f, sent, grown := c.peek()
		if f == nil {
			select {
			case <-grown:
				continue
			case <-ctx.Done():
				return nil, 0, ctx.Err()
			}
		}
		if profile, err := c.history.read(f, decodeProfile); !errors.Is(err, errSetAside) {
			return profile, sent, err
		}
	}
}

// peek moves past intervals that are gone, and returns the next or nil.
func (c *Cursor) peek() (next *file, sent int, grown <-chan struct{}) {
	h := c.history
	h.mutex.Lock()
	defer h.mutex.Unlock()
	ahead := h.index.from(0, c.done+1)
	if len(ahead) == 0 {
		return nil, 0, h.grown
	}
	if gone := ahead[0].first - 1 - c.done; gone > 0 {
		c.done, c.sent, c.missed = c.done+gone, 0, c.missed+gone
	}
	return ahead[0], c.sent, nil
}

// Sent records that so many parts of the interval from Next are dealt with. It holds in memory even if saving fails.
func (c *Cursor) Sent(parts int) error { return c.move(0, parts) }

// Done moves past the interval from Next. It holds in memory even if saving fails.
func (c *Cursor) Done() error { return c.move(1, 0) }

func (c *Cursor) move(intervals uint64, sent int) error {
	c.history.mutex.Lock()
	c.done, c.sent = c.done+intervals, sent
	done := c.done
	c.history.mutex.Unlock()
	return c.save(done, sent)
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
