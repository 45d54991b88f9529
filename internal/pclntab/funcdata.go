package pclntab

import "errors"

var errNoInlineTrees = errors.New("its inlined calls were not found")

// CheckInlineTrees returns an error if Lines has to leave inlined calls out.
func (t *Table) CheckInlineTrees() error {
	t.lock()
	defer t.mutex.Unlock()
	if t.funcdata() == 0 && len(t.sampleInlining()) > 0 {
		return errNoInlineTrees
	}
	return nil
}

// funcdata returns the address that the offsets of inline trees count from, or zero. Its place in the moduledata moves
// between releases, so it is the word from which the trees make sense.
func (t *Table) funcdata() uint64 {
	if t.candidates == nil {
		return t.funcdataBase
	}
	sample := t.sampleInlining()
	most := len(sample) * 3 / 4
	for _, base := range t.candidates {
		sound := 0
		for i := range sample {
			if t.isSoundTree(&sample[i], base) {
				sound++
			}
		}
		if sound > most {
			t.funcdataBase, most = base, sound
		}
	}
	t.candidates = nil
	return t.funcdataBase
}

// inlining is a function and one node of its inline tree.
type inlining struct {
	Function
	node int32
}

// sampleInlining picks functions with inlined calls from all over the table.
func (t *Table) sampleInlining() (sample []inlining) {
	const parts, triesInPart = 16, 64
	size := t.count/parts + 1
	for start := 0; start < t.count; start += size {
		for i := start; i < start+min(size, triesInPart); i++ {
			if found, ok := t.inliningOf(i); ok {
				sample = append(sample, found)
				break
			}
		}
	}
	return sample
}

func (t *Table) inliningOf(index int) (inlining, bool) {
	f, ok := t.function(index)
	if !ok {
		return inlining{}, false
	}
	if indexes, _, ok := t.inlineTables(&f); ok {
		for r := range t.runs(&f, indexes) {
			if r.value >= 0 {
				return inlining{f, r.value}, true
			}
		}
	}
	return inlining{}, false
}

// isSoundTree reports whether the node, if trees count from base, has a name and a call that lies in its parent.
func (t *Table) isSoundTree(in *inlining, base uint64) bool {
	indexes, tree, ok := t.inlineTree(&in.Function, base)
	if !ok {
		return false
	}
	call, ok := t.inlinedCall(tree, in.node)
	if !ok || call.name == 0 || uint64(call.name) >= t.names.size || uint64(call.site) >= in.End-in.Start {
		return false
	}
	var edge [2]byte
	startsName := t.reader.read(edge[:], t.names.start+uint64(call.name)-1) && edge[0] == 0 && edge[1] != 0
	return startsName && t.valueAt(&in.Function, indexes, in.Start+uint64(call.site)) < in.node
}
