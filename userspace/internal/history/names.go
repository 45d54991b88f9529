package history

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/excerpt"
	"github.com/stackweave/stackweave/userspace/internal/namecache"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// Excerpts may take a share of Options.MaxBytes, and the name cache its share beside that.
	excerptShare, nameCacheShare = 8, 16
	// Someone who asks twice in this time is looking at the page, and will ask again.
	symbolsLinger = time.Minute
)

func (h *History) openNames() {
	h.excerpts = excerpt.NewStore(func() (*os.Root, error) { return h.store.subdirectory(excerpt.Directory) }, h.options.MaxBytes/excerptShare)
	h.namer = &excerpt.Namer{Open: h.excerpts.Open, Failed: h.excerptFailed}
	if directory, err := h.store.subdirectory("names"); err == nil {
		h.namer.Cache = namecache.New(directory, h.options.MaxBytes/nameCacheShare)
	}
	if h.options.Room == 0 {
		h.namer.Linger = symbolsLinger
	}
}

// NameCache returns nil if its directory could not be made, as on a full disk.
func (h *History) NameCache() *namecache.Cache { return h.namer.Cache }

// Excerpts returns the store of those from which the deferred locations of the history's profiles are named.
func (h *History) Excerpts() *excerpt.Store { return h.excerpts }

// Name names the deferred locations of a profile that has yet to be added.
func (h *History) Name(profile *stack.Profile) { h.namer.NameProfiles(profile) }

// excerptFailed removes a damaged excerpt. It is made again if its binary is still sampled.
func (h *History) excerptFailed(id string, err error) {
	if !isDamage(err) {
		h.options.Log.Print(err)
		return
	}
	h.options.Log.Printf("%v; %s is damaged and was removed", err, id)
	h.excerpts.Remove(id)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.counters.Damaged++
}

// isDamage reports whether an error of reading is the file's fault. Running out of descriptors, say, is not.
func isDamage(err error) bool {
	_, isSystem := errors.AsType[*fs.PathError](err)
	return !isSystem || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO)
}

func (h *History) tidyExcerpts(now time.Time) {
	h.mutex.Lock()
	starts := []time.Time{now, cmp.Or(h.index.oldest(), now)}
	if h.open != nil {
		starts = append(starts, h.open.Start)
	}
	h.mutex.Unlock()
	h.excerpts.Tidy(slices.MinFunc(starts, time.Time.Compare))
	h.namer.Release(symbolsLinger)
}
