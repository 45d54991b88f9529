package unwindtables

// source is somewhere that rows come from. It works in the addresses that the file states.
type source interface {
	// locate tells what the source has at an address.
	locate(address uint64) (extent, error)
	// rows visits the rows of what was located last, from the one that holds an address, until visit returns false.
	rows(from uint64, visit func(*Row) bool) error
}

// extent is what is known of the code at an address.
type extent struct {
	// covered says that there are rows.
	covered bool
	// length is how far from the address the answer holds. It is never zero.
	length uint64
	// start and end bound the function. The end is zero if it is not known.
	start, end uint64
}

// locator picks among a file's sources. Single rows and whole tables both come through it, so they agree.
// It is for one goroutine.
type locator struct {
	file *File
	// sources is in order of trust. Each is opened when it is first needed, and one that the file lacks stays nil.
	sources [4]source
	opened  int
	// unrivalled is how far from the last address no source has rows that is trusted more than the one found.
	unrivalled uint64
}

func (l *locator) open(rank int) source {
	var s *section
	switch rank {
	case 0:
		if table := l.file.goTable(); table != nil {
			return &goCode{table: table}
		}
	case 1:
		if entry := l.file.entry(); entry != nil {
			return entry
		}
	case 2:
		s = l.file.ehFrame()
	case 3:
		s = l.file.debugFrame()
	}
	if s == nil {
		return nil
	}
	return newFrames(s)
}

// locate returns the source of the rows at an address, or nil, and how far that holds.
func (l *locator) locate(address uint64) (source, extent, error) {
	best := extent{length: ^uint64(0)}
	for rank := range l.sources {
		if rank == l.opened {
			l.sources[rank], l.opened = l.open(rank), rank+1
		}
		s := l.sources[rank]
		if s == nil {
			continue
		}
		found, err := s.locate(address)
		if err != nil {
			return nil, extent{}, err
		}
		found.length = max(1, min(found.length, best.length))
		if found.covered {
			l.unrivalled = best.length
			return s, found, nil
		}
		if best.length = found.length; found.end != 0 {
			best = found
		}
	}
	return nil, best, nil
}

// endLookup keeps one look-up from using up the work or holding the memory of those that follow.
func (l *locator) endLookup() {
	for _, s := range l.sources {
		if f, ok := s.(*frames); ok {
			f.endLookup()
		}
	}
}
