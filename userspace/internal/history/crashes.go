package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/stackweave/stackweave/internal/printable"
)

const (
	crashesName = "crashes.jsonl"
	// The list is written whole, so a program that crashes in a loop must not make it long.
	maxCrashes    = 1000
	maxCrashBytes = 512 << 10
)

// Crash is what the profiles do not keep of a process's death.
type Crash struct {
	// Time is in Unix milliseconds.
	Time    int64  `json:"time"`
	Process string `json:"process"`
	PID     int    `json:"pid"`
	Signal  string `json:"signal"`
	// Frames holds the innermost functions, the leaf first.
	Frames []string          `json:"frames"`
	Thread string            `json:"thread,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// crashList is the newest crashes, oldest first.
type crashList struct {
	mutex   sync.Mutex
	entries []crashEntry
	bytes   int
	unsaved bool
}

type crashEntry struct {
	Crash
	line []byte
}

// AddCrash lists a crash. It is on disk once the open interval is.
func (h *History) AddCrash(crash Crash) {
	line, _ := printable.Marshal(crash) // it has only numbers and strings
	c := &h.crashes
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.entries, c.bytes, c.unsaved = append(c.entries, crashEntry{crash, append(line, '\n')}), c.bytes+len(line)+1, true
	c.dropWhile(func(Crash) bool { return len(c.entries) > maxCrashes || c.bytes > maxCrashBytes })
}

func (c *crashList) dropWhile(unwanted func(oldest Crash) bool) {
	for len(c.entries) > 0 && unwanted(c.entries[0].Crash) {
		c.entries, c.bytes, c.unsaved = c.entries[1:], c.bytes-len(c.entries[0].line), true
	}
}

// Crashes returns the listed crashes of a range, newest first.
func (h *History) Crashes(from, to time.Time) (crashes []Crash) {
	h.crashes.mutex.Lock()
	defer h.crashes.mutex.Unlock()
	for _, entry := range h.crashes.entries {
		if from.UnixMilli() <= entry.Time && entry.Time <= to.UnixMilli() {
			crashes = append(crashes, entry.Crash)
		}
	}
	slices.SortStableFunc(crashes, func(a, b Crash) int { return cmp.Compare(b.Time, a.Time) })
	return crashes
}

// saveCrashes forgets those past the history's greatest age, and writes the list if it has changed. It needs h.writing.
func (h *History) saveCrashes(now time.Time) error {
	c := &h.crashes
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.dropWhile(func(oldest Crash) bool { return now.Sub(time.UnixMilli(oldest.Time)) > h.options.MaxAge })
	if !c.unsaved {
		return nil
	}
	text := make([]byte, 0, c.bytes)
	for _, entry := range c.entries {
		text = append(text, entry.line...)
	}
	if err := h.store.write(crashesName, text); err != nil {
		return fmt.Errorf("store the list of crashes: %w", err)
	}
	c.unsaved = false
	return nil
}

// loadCrashes keeps the lines that it can read.
func (h *History) loadCrashes() error {
	opened, err := h.store.open(crashesName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the list of crashes: %w", err)
	}
	defer func() { _ = opened.Close() }()
	text, err := io.ReadAll(io.LimitReader(opened, maxCrashBytes))
	for line := range bytes.Lines(text) {
		var crash Crash
		if damage := json.Unmarshal(line, &crash); damage != nil {
			err = damage
		} else {
			h.AddCrash(crash)
		}
	}
	h.crashes.unsaved = false
	if err != nil {
		return fmt.Errorf("read the list of crashes: %w", err)
	}
	return nil
}
