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

// Namer gives deferred locations their names or their stand-ins. It is safe for concurrent use.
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

// replace replaces deferred locations, an object at a time. find gets their distinct addresses in order, and returns a
// location for each, or nil to leave them.
func replace(locations []*stack.Location, find func(object stack.Object, addresses []uint64) []*stack.Location) {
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
	for object, list := range indexes {
		addresses := make([]uint64, len(*list))
		for i, index := range *list {
			addresses[i] = locations[index].Address
		}
		slices.Sort(addresses)
		addresses = slices.Compact(addresses)
		if found := find(object, addresses); found != nil {
			for _, index := range *list {
				at, _ := slices.BinarySearch(addresses, locations[index].Address)
				locations[index] = found[at]
			}
		}
	}
}

// Name replaces each of some deferred locations with its named form. One stays as it is if its excerpt cannot be read,
// and a note says so.
func (n *Namer) Name(locations []*stack.Location) (notes []string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	replace(locations, func(object stack.Object, addresses []uint64) []*stack.Location {
		offsets := make([]uint64, len(addresses))
		for i, address := range addresses {
			offsets[i] = address - object.Start + object.Offset
		}
		named, err := n.locate(object.Excerpt, object.Path, offsets)
		if err != nil {
			n.fail(object, err)
			notes = append(notes, fmt.Sprintf("The excerpt of %s cannot be read, so its frames may have no names.", object.Path))
			return nil
		}
		areStandIns := object.StandIns
		object.Excerpt, object.StandIns = "", false
		for i := range named {
			if named[i].Object = &object; areStandIns {
				named[i] = stacktable.Reduce(named[i])
			}
		}
		return named
	})
	slices.Sort(notes)
	return slices.Compact(notes)
}

// StandIn replaces each of some deferred locations with the one that stands for all that will read like it. One stays as
// it is if its excerpt cannot be read, which is for Name to tell.
func (n *Namer) StandIn(locations []*stack.Location) {
	replace(locations, func(object stack.Object, addresses []uint64) []*stack.Location {
		if object.StandIns {
			return nil
		}
		addresses, err := n.standIns(object.Excerpt, addresses)
		if err != nil {
			n.fail(object, err)
			return nil
		}
		object.StandIns = true
		found := make([]*stack.Location, len(addresses))
		for i, address := range addresses {
			if found[i] = found[max(0, i-1)]; i == 0 || address != addresses[i-1] {
				found[i] = &stack.Location{Object: &object, Address: address}
			}
		}
		return found
	})
}

func (n *Namer) fail(object stack.Object, err error) {
	if n.Failed != nil && !errors.Is(err, fs.ErrNotExist) {
		n.Failed(object.Excerpt, fmt.Errorf("read the excerpt of %s: %w", object.Path, err))
	}
}

func (n *Namer) standIns(id string, addresses []uint64) ([]uint64, error) {
	descriptor, content, err := n.read(id, false)
	if err != nil {
		return nil, err
	}
	defer func() { _ = descriptor.Close() }()
	list, err := content.readStandIns()
	if err != nil {
		return nil, err
	}
	return list.of(addresses)
}

// NameProfiles is Name for the stacks of profiles, which it changes.
func (n *Namer) NameProfiles(profiles ...*stack.Profile) (notes []string) {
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
		notes = n.Name(deferred)
		each(func(frame **stack.Location, index *int, _ bool) { *frame = deferred[*index] })
	}
	return notes
}

func (n *Namer) locate(id, path string, offsets []uint64) ([]*stack.Location, error) {
	k, err := n.open(id, path)
	if err != nil {
		return nil, err
	}
	if time.Since(k.used) >= n.Linger {
		defer k.close()
	}
	k.used = time.Now()
	if n.Cache != nil {
		if key, ok := namecache.KeyOfExcerpt(id); ok {
			return n.Cache.Log(key).LocateAll(k.file.Symbols, offsets, func() bool { return true }), nil
		}
	}
	return k.file.Symbols.LocateAll(offsets), nil
}

func (n *Namer) open(id, path string) (*known, error) {
	k := n.known[id]
	if k != nil && k.file != nil {
		return k, nil
	}
	descriptor, content, err := n.read(id, k == nil)
	if err != nil {
		return nil, err
	}
	file, err := content.open(path)
	if err != nil {
		_ = descriptor.Close()
		return nil, err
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

// read returns an excerpt's content, and the descriptor that it is read from.
func (n *Namer) read(id string, verify bool) (_ *os.File, c *content, err error) {
	// An id that was read from a profile must not be a path.
	if !namecache.IsKey(id) {
		return nil, nil, fs.ErrNotExist
	}
	descriptor, err := n.Open(id)
	if err != nil {
		return nil, nil, err
	}
	info, err := descriptor.Stat()
	if err == nil {
		c, err = read(descriptor, info.Size(), verify)
	}
	if err != nil {
		_ = descriptor.Close()
		return nil, nil, err
	}
	return descriptor, c, nil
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
