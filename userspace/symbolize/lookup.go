package symbolize

// symbolAt returns the sized symbol that covers a stated address.
func (f *File) symbolAt(address uint64) (symbol, bool) {
	for _, table := range f.index.tables {
		if found, ok := table.covering(address); ok {
			return found, true
		}
	}
	return symbol{}, false
}

// labelAt names code that no sized symbol covers by a symbol with no size, if that can be no neighbour's name.
// With or without a name, it returns the function's bounds where the call frame information gives them.
func (f *File) labelAt(address uint64) (symbol, bool) {
	start, end, bounded := f.frameBounds(address)
	for _, table := range f.index.tables {
		next := table.afterLabel(address)
		if next == 0 {
			continue
		}
		label := table.best(next - 1)
		switch {
		case label.name == "":
			continue
		case bounded && label.start >= start:
			label.end = end
		case !bounded && table == f.index.labels:
			label.end = f.labelLimit(label.start)
		case !bounded:
			label.end = label.start + 1
		}
		if next < table.count {
			label.end = min(label.end, table.at(next).start)
		}
		if address < label.end {
			return label, true
		}
	}
	return symbol{start: start, end: end}, false
}

// labelLimit is how far code with no call frame information can belong to a label: to the end of the label's own
// function, if it has one, or else of its section.
func (f *File) labelLimit(label uint64) uint64 {
	if _, end, bounded := f.frameBounds(label); bounded {
		return end
	}
	if section := f.sectionAt(label); section != nil {
		return section.Addr + section.Size
	}
	return label + 1
}

func (f *File) frameBounds(address uint64) (start, end uint64, ok bool) {
	offset, loaded := f.binary.OffsetOf(address)
	if !loaded || f.options.FunctionAt == nil {
		return 0, 0, false
	}
	start, end, ok = f.options.FunctionAt(offset)
	if !ok || offset < start || offset >= end {
		return 0, 0, false
	}
	return address - (offset - start), address + (end - offset), true
}
