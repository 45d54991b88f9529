package golang

import (
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const (
	// These bound what is read of one process.
	maxGoroutines               = 1 << 22
	maxStackCopy, maxStacksCopy = 32 << 20, 2 << 30
	// Goroutines are read a batch at a time, and their stacks about batchBytes at a time.
	batchLength, batchBytes = 1024, 1 << 20
)

// Piece is a range of a process's memory. Data is nil unless all of it has been read.
type Piece struct {
	Address, Size uint64
	Data          []byte
}

// Gather reads pieces. Their data is valid until its next call.
type Gather func(pieces []Piece)

// List is the runtime's list of goroutines, in a process that stands still.
type List struct {
	*decoder
	address, count uint64
	// next is the first entry that no reader has taken, and copied counts the bytes of stacks.
	next, copied, read atomic.Uint64
	// turn is held while goroutines are passed on.
	turn sync.Mutex
}

// List returns nil if the runtime has not started, or with an error. bias is where the file was loaded.
func (s *Scheduler) List(memory runtimes.Memory, bias uint64) (*List, error) {
	address, count, err := s.list(memory, bias)
	if count == 0 {
		return nil, err
	}
	d, err := s.newDecoder(memory, bias)
	if err != nil {
		return nil, err
	}
	return &List{decoder: d, address: address, count: count}, nil
}

// Len is the most goroutines that Read finds.
func (l *List) Len() int { return int(min(l.count, maxGoroutines)) }

// Read passes on each goroutine that has not ended, in no order. The gathers all work at once, but found is called
// for one goroutine at a time, and must copy what it keeps. An error says which goroutines are missing.
func (l *List) Read(gathers []Gather, found func(*Goroutine)) error {
	var readers sync.WaitGroup
	for _, gather := range gathers[:min(len(gathers), 1+l.Len()/batchLength)] {
		readers.Go(func() { (&listReader{List: l, gather: gather, found: found}).run() })
	}
	readers.Wait()
	if l.count > maxGoroutines {
		return fmt.Errorf("only the first %d of the runtime's %d are read", maxGoroutines, l.count)
	} else if unread := l.count - l.read.Load(); unread > 0 {
		return fmt.Errorf("%d of the runtime's %d cannot be read", unread, l.count)
	}
	return nil
}

// listReader reads batches of a list until none is left.
type listReader struct {
	*List
	gather Gather
	found  func(*Goroutine)
	pieces [batchLength]Piece
	batch  [batchLength]Goroutine
}

func (r *listReader) run() {
	for length := uint64(r.Len()); ; {
		first := r.next.Add(batchLength) - batchLength
		if first >= length {
			return
		}
		for batch := r.readBatch(first, min(batchLength, length-first)); len(batch) > 0; {
			n := r.readStacks(batch)
			r.turn.Lock()
			for i := range n {
				r.found(&batch[i])
			}
			r.turn.Unlock()
			batch = batch[n:]
		}
	}
}

// readBatch returns the goroutines of some entries of the list, without their stacks.
func (r *listReader) readBatch(first, count uint64) []Goroutine {
	entries := r.pieces[:count]
	for i := range count {
		entries[i] = Piece{Address: r.address + (first+i)*wordSize, Size: wordSize}
	}
	r.gather(entries)
	records, read, alive := entries[:0], uint64(0), 0
	for _, entry := range entries {
		if entry.Data == nil {
			continue
		}
		if address := binary.LittleEndian.Uint64(entry.Data); address != 0 {
			records = append(records, Piece{Address: address, Size: r.size})
		} else {
			read++ // the list grows before its new entry is set
		}
	}
	r.gather(records)
	for _, record := range records {
		if record.Data == nil {
			continue
		}
		if read++; r.decode(&r.batch[alive], record.Data) {
			alive++
		}
	}
	r.read.Add(read)
	return r.batch[:alive]
}

// readStacks gives the first goroutines of a batch their stacks, and returns how many they are.
func (r *listReader) readStacks(batch []Goroutine) (n int) {
	room, total := maxStacksCopy-min(r.copied.Load(), maxStacksCopy), uint64(0)
	for ; n < len(batch) && total < batchBytes; n++ {
		g, size := &batch[n], uint64(0)
		if g.SP != 0 {
			size = min(g.High-g.SP, maxStackCopy, room-total)
			g.Cut = size < g.High-g.SP
		}
		r.pieces[n], total = Piece{Address: g.SP, Size: size}, total+size
	}
	r.copied.Add(total)
	r.gather(r.pieces[:n])
	for i := range n {
		batch[i].Stack = r.pieces[i].Data
	}
	return n
}
