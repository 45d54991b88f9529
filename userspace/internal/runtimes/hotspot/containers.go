package hotspot

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// The classes of java.base that lead to virtual threads.
const (
	virtualThread = "java/lang/VirtualThread"
	continuation  = "jdk/internal/vm/Continuation"
	stackChunk    = "jdk/internal/vm/StackChunk"
	containers    = "jdk/internal/vm/ThreadContainers"
	rootContainer = containers + "$RootContainer$TrackingRootContainer"
	mapNode       = "java/util/concurrent/ConcurrentHashMap$Node"
	threadFlock   = "jdk/internal/misc/ThreadFlock"
)

var wantedClasses = map[string]bool{
	virtualThread: true, continuation: true, stackChunk: true, containers: true, rootContainer: true, mapNode: true, threadFlock: true,
}

const (
	// maxListed bounds the slots and nodes of one listing, and maxContainers the sets.
	maxListed, maxContainers = 8 * runtimes.MaxGreenThreads, 1 << 16
	// Objects are read so many at a time, and tables in blocks of so many bytes.
	objectsAtOnce, tableBlockBytes = 1024, 64 << 10
	// maxFieldOffset is past the fields of any class that is read.
	maxFieldOffset = 1024
)

// listing finds the threads in the JDK's containers. The JVM itself has no list of virtual threads. Each container has
// a concurrent set, in which nothing tells of a change, so a listing reads every node.
type listing struct {
	*javaHeap
	r      *runtimes.Reader
	budget uint64
	pieces []runtimes.Piece
	data   []byte
}

// threads gives the threads of the root container, and of those that executors register. Some are platform threads.
func (l *listing) threads(found func(thread uint64)) error {
	l.r, l.budget = l.reader(), maxListed
	var sets, references []uint64
	if field := l.static(l.r, rootContainer, "VTHREADS"); field != 0 {
		sets = append(sets, l.referenceAt(l.r, field))
	}
	if field := l.static(l.r, containers, "CONTAINER_REGISTRY"); field != 0 {
		l.members([]uint64{l.referenceAt(l.r, field)}, func(reference uint64) { references = append(references, reference) })
	}
	for _, reference := range references[:min(len(references), maxContainers)] {
		container := l.field(l.r, reference, "referent")
		sets = append(sets, l.field(l.r, container, "threads"), l.field(l.r, container, "virtualThreads"))
	}
	l.members(sets, found)
	return l.r.Err
}

// members gives the keys of sets that are views of a ConcurrentHashMap. While one grows, a key may come twice or not at all.
func (l *listing) members(sets []uint64, found func(key uint64)) {
	const treeHash = 1<<32 - 2
	var nodes []uint64
	for _, set := range sets {
		backing := l.field(l.r, set, "map")
		nodes = l.appendElements(l.appendElements(nodes, l.field(l.r, backing, "table")), l.field(l.r, backing, "nextTable"))
	}
	offsets := l.offsetsOf(l.loaded[mapNode])
	hash, key, next := offsets["hash"], offsets["key"], offsets["next"]
	for len(nodes) > 0 && l.r.Err == nil && l.spend(uint64(len(nodes))) {
		var following []uint64
		l.each(nodes, max(hash+4, key+l.referenceBytes, next+l.referenceBytes), func(address uint64, node fields) {
			after := l.referenceIn(node[next:])
			if node.uint32(uint16(hash)) == treeHash {
				after = l.field(l.r, address, "first")
			} else if member := l.referenceIn(node[key:]); member != 0 {
				found(member)
			}
			if after != 0 {
				following = append(following, after)
			}
		})
		nodes = following
	}
}

func (l *listing) spend(cost uint64) bool {
	if cost > l.budget {
		l.r.Err = errTooManyThreads
		return false
	}
	l.budget -= cost
	return true
}

// appendElements leaves out null.
func (l *listing) appendElements(to []uint64, array uint64) []uint64 {
	if array == 0 {
		return to
	}
	first, count := l.elements(l.r, array)
	if !l.spend(count) {
		return to
	}
	for at, size := uint64(0), count*l.referenceBytes; at < size && l.r.Err == nil; at += tableBlockBytes {
		for element := range slices.Chunk(l.r.Fill(first+at, l.room(min(size-at, tableBlockBytes))), int(l.referenceBytes)) {
			if object := l.referenceIn(element); object != 0 {
				to = append(to, object)
			}
		}
	}
	return to
}

func (l *listing) room(size uint64) []byte {
	l.data = slices.Grow(l.data[:0], int(size))[:size]
	return l.data
}

// each reads the first bytes of many objects in few system calls.
func (l *listing) each(objects []uint64, size uint64, visit func(address uint64, object fields)) {
	if size > maxFieldOffset {
		l.r.Err = errClasses
	}
	for batch := range slices.Chunk(objects, objectsAtOnce) {
		l.pieces = l.pieces[:0]
		for _, address := range batch {
			l.pieces = append(l.pieces, runtimes.Piece{Address: address, Size: int(size)})
		}
		if l.r.Err == nil {
			l.r.Err = l.process.ReadTogether(l.pieces, l.room(size*uint64(len(batch))))
		}
		if l.r.Err != nil {
			return
		}
		for i, address := range batch {
			visit(address, l.data[uint64(i)*size:][:size])
		}
	}
}
