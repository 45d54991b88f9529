package pclntab

import "bytes"

// maxNamed bounds the places at which one name is looked for.
const maxNamed = 16

// Named returns the function of a name. Of two that share it, that is the longer, since the other adapts its ABI.
func (t *Table) Named(name string) (found Function, ok bool) {
	places := t.placesOf(name)
	if len(places) == 0 {
		return Function{}, false
	}
	for f := range t.Functions() {
		if places[f.name] && f.End-f.Start > found.End-found.Start {
			found, ok = f, true
		}
	}
	return found, ok
}

// placesOf returns the indexes at which a name stands in the table of names.
func (t *Table) placesOf(name string) map[uint32]bool {
	pattern, places := []byte("\x00"+name+"\x00"), map[uint32]bool{}
	buffer := make([]byte, chunkSize+len(pattern)-1)
	for start := uint64(0); start < t.names.size; start += chunkSize {
		data := buffer[:min(uint64(len(buffer)), t.names.size-start)]
		if _, err := t.file.Reader.ReadAt(data, int64(t.names.start+start)); err != nil {
			break
		}
		for at := 0; len(places) < maxNamed; {
			next := bytes.Index(data[at:], pattern)
			if next < 0 {
				break
			}
			at += next + 1
			places[uint32(start)+uint32(at)] = true
		}
	}
	return places
}

// Name returns a function's name.
func (t *Table) Name(f Function) string {
	t.lock()
	defer t.mutex.Unlock()
	return t.reader.text(t.names, f.name)
}
