package naming

import (
	"os"

	"github.com/stackweave/stackweave/userspace/internal/namecache"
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
