package naming

import (
	"os"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
	"github.com/stackweave/stackweave/userspace/internal/namecache"
	"github.com/stackweave/stackweave/userspace/stack"
)

// logOf returns the file's log in the name cache, or nil if it can have none now.
func (fs *Files) logOf(f *File, c *content) *namecache.Log {
	if f.log == nil && fs.options.Names != nil {
		if key := f.cacheKey(c); key != "" {
			f.log = fs.options.Names.Log(key)
		}
	}
	return f.log
}

// cacheKey returns what stands for the file's names on disk, or "" if nothing can now.
func (f *File) cacheKey(c *content) namecache.Key {
	if f.knownKey != "" || f.provisional || c.descriptor == nil || c.object.Symbols.Downloading() {
		return f.knownKey
	}
	var debug *os.File
	if section := c.object.Symbols.DebugFile(); section != nil {
		outer, _, _ := section.Outer()
		if debug, _ = outer.(*os.File); debug == nil {
			return ""
		}
	}
	if key, ok := namecache.KeyOf(f.key, c.descriptor, debug); ok {
		f.knownKey = key
	}
	return f.knownKey
}

// locateCached looks up only the offsets that a log lacks, and adds to it.
func (fs *Files) locateCached(log *namecache.Log, c *content, offsets []uint64) []*stack.Location {
	locations := make([]*stack.Location, len(offsets))
	for i, offset := range offsets {
		locations[i] = c.object.Symbols.Place(offset)
	}
	missing := log.Fill(offsets, locations)
	fs.cachedNames.Add(int64(len(offsets) - len(missing)))
	wanted := make([]uint64, len(missing))
	for i, index := range missing {
		wanted[i] = offsets[index]
	}
	fresh, dear := c.object.Symbols.LocateAll(wanted), []uint64(nil)
	for i, location := range fresh {
		if locations[missing[i]] = location; isDear(location) {
			dear = append(dear, wanted[i])
		}
	}
	if len(dear) > 0 && c.isIntact() && !c.lacksDWARF() {
		log.Add(dear, slices.DeleteFunc(fresh, func(l *stack.Location) bool { return !isDear(l) }))
	}
	return locations
}

// isDear reports whether a location took DWARF or a search of Haskell code. A symbol table, or Go's, is as quick to
// read as a log.
func isDear(l *stack.Location) bool {
	return l.Kind == stack.Haskell || l.Kind == stack.Native && len(l.Lines) > 0 && l.Lines[0].File != ""
}

// lacksDWARF reports whether a later look-up might know more.
func (c *content) lacksDWARF() bool {
	lacks := true // if a parser panics
	c.object.Symbols.DebugInfo(func(reader *debuginfo.Reader, _ uint64) { lacks = reader != nil && reader.IsPartial() })
	return lacks
}
