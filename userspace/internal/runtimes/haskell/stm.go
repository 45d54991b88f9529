package haskell

// Offsets in a transaction's record, in a chunk of its log, and in a TVar.
const (
	threadTransaction = 80
	transactionChunk  = 16
	logPrevious       = 8
	logCount          = 16
	logEntries        = 24
	logCapacity       = 16
	tvarValue         = 8

	// maxTVars bounds the TVars that are listed for one thread.
	maxTVars = 1024
)

// TVar is a variable that a transaction has read.
type TVar struct {
	Address uint64
	// Constructor is the code of the value's constructor, or zero if the value is not evaluated data.
	Constructor uint64
}

// awaited returns the TVars of a thread that is blocked in retry. A write to any of them wakes it.
func (l *lister) awaited(fields uint64) (tvars []TVar) {
	entrySize := uint64(3 * word)
	if l.threaded {
		entrySize += word
	}
	transaction := l.newest(l.word(fields + threadTransaction + l.shift))
	chunk := l.word(transaction + l.header + transactionChunk)
	for range maxTVars / logCapacity {
		if l.typeOf(chunk) != logChunk || l.snapshot.size > maxSnapshot {
			break
		}
		log := l.newest(chunk) + l.header
		count := l.word(log + logCount)
		for i := uint64(0); i < count && l.require(count <= logCapacity); i++ {
			tvar := l.newest(l.word(log + logEntries + i*entrySize))
			if l.require(l.typeOf(tvar) == tvarObject) {
				tvars = append(tvars, TVar{tvar, l.constructorOf(l.word(tvar + l.header + tvarValue))})
				l.snapshot.size += 2 * word
			}
		}
		chunk = l.word(log + logPrevious)
	}
	return tvars
}

func (l *lister) constructorOf(closure uint64) (code uint64) {
	const maxIndirections = 4
	_ = l.attempt(func() {
		for range maxIndirections {
			switch kind := l.typeOf(closure); {
			case kind.isConstructor():
				code = l.word(l.newest(closure))
				return
			case kind != blackHole && kind != indirection && kind != staticIndirection:
				return
			}
			closure = l.word(l.newest(closure) + l.header + word)
		}
	})
	return code
}
