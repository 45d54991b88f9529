package excerpt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/namecache"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Directory is where a history has its excerpts, beside its profiles.
const Directory = "excerpts"

// Namer names deferred locations. It is safe for concurrent use.
type Namer struct {
	// Open opens an excerpt by its id.
	Open func(id string) (*os.File, error)
	// Failed, unless nil, is told of an excerpt that is there but cannot be used.
	Failed func(id string, err error)
	// Cache may be nil.
	Cache *namecache.Cache
	// Linger is how long the symbols of an excerpt stay in memory, if it is used twice in that time.
	Linger time.Duration

	mutex sync.Mutex
	known map[string]*known
}

// known is an excerpt whose checksums were found right.
type known struct {
	used time.Time
	// Both are nil unless it lingers.
	descriptor *os.File
	file       *object.File
}

func (k *known) close() {
	if k.file != nil {
		k.file.Close()
		_ = k.descriptor.Close()
		k.descriptor, k.file = nil, nil
	}
}

// Name replaces each of some deferred locations with its named form. One stays as it is if its excerpt cannot be read.
func (n *Namer) Name(locations []*stack.Location) {
	indexes, byPointer := map[stack.Object]*[]int{}, map[*stack.Object]*[]int{}
	for i, location := range locations {
		list := byPointer[location.Object]
		if list == nil {
			if list = indexes[*location.Object]; list == nil {
				list = new([]int)
			}
			indexes[*location.Object], byPointer[location.Object] = list, list
		}
		*list = append(*list, i)
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for segment, list := range indexes {
		offsets := make([]uint64, len(*list))
		for i, index := range *list {
			offsets[i] = locations[index].Address - segment.Start + segment.Offset
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(offsets)))
		named := n.locate(segment.Excerpt, segment.Path, distinct)
		if named == nil {
			continue
		}
		segment.Excerpt = ""
		for i, index := range *list {
			at, _ := slices.BinarySearch(distinct, offsets[i])
			named[at].Object, locations[index] = &segment, named[at]
		}
	}
}

// NameProfiles is Name for the stacks of profiles, which it changes.
func (n *Namer) NameProfiles(profiles ...*stack.Profile) {
	var deferred []*stack.Location
	var indexes stacktable.Memo[int]
	each := func(visit func(frame **stack.Location, index *int, isNew bool)) {
		for _, profile := range profiles {
			for _, sample := range profile.Samples {
				for i, location := range sample.Stack {
					if location.IsDeferred() {
						index, isNew := indexes.At(location)
						visit(&sample.Stack[i], index, isNew)
					}
				}
			}
		}
	}
	each(func(frame **stack.Location, index *int, isNew bool) {
		if isNew {
			*index, deferred = len(deferred), append(deferred, *frame)
		}
	})
	if len(deferred) > 0 {
		n.Name(deferred)
		each(func(frame **stack.Location, index *int, _ bool) { *frame = deferred[*index] })
	}
}

func (n *Namer) locate(id, path string, offsets []uint64) []*stack.Location {
	k, err := n.open(id, path)
	if err != nil {
		if n.Failed != nil && !errors.Is(err, fs.ErrNotExist) {
			n.Failed(id, err)
		}
		return nil
	}
	if time.Since(k.used) >= n.Linger {
		defer k.close()
	}
	k.used = time.Now()
	if n.Cache != nil {
		if key, ok := namecache.KeyOfExcerpt(id); ok {
			return n.Cache.Log(key).LocateAll(k.file.Symbols, offsets, func() bool { return true })
		}
	}
	return k.file.Symbols.LocateAll(offsets)
}

func (n *Namer) open(id, path string) (*known, error) {
	k := n.known[id]
	if k != nil && k.file != nil {
		return k, nil
	}
	// An id that was read from a profile must not be a path.
	if !namecache.IsKey(id) {
		return nil, fs.ErrNotExist
	}
	descriptor, err := n.Open(id)
	if err != nil {
		return nil, err
	}
	file, err := openArchive(descriptor, path, k == nil)
	if err != nil {
		_ = descriptor.Close()
		return nil, fmt.Errorf("read the excerpt of %s: %w", path, err)
	}
	if k == nil {
		if k = new(known); n.known == nil {
			n.known = map[string]*known{}
		}
		n.known[id] = k
	}
	k.descriptor, k.file = descriptor, file
	return k, nil
}

func openArchive(descriptor *os.File, path string, verify bool) (*object.File, error) {
	info, err := descriptor.Stat()
	if err != nil {
		return nil, err
	}
	content, err := read(descriptor, info.Size(), verify)
	if err != nil {
		return nil, err
	}
	return content.open(path)
}

// Release frees the symbols that have not been used for some time. An excerpt that has been idle for long is verified again.
func (n *Namer) Release(idle time.Duration) {
	const trusted = time.Hour
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for id, k := range n.known {
		if time.Since(k.used) >= idle {
			k.close()
		}
		if time.Since(k.used) >= max(idle, trusted) {
			delete(n.known, id)
		}
	}
}
