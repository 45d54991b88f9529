package object

import "github.com/stackweave/stackweave/userspace/internal/ghc"

// HaskellRuntime returns the copy of GHC's runtime in the file, or nil if it holds none.
func (f *File) HaskellRuntime() *ghc.Runtime {
	f.haskell.Do(func() {
		f.runtime = ghc.Recognise(f.ELF, func(yield func(start, end uint64) bool) {
			if tables, err := f.Tables(); err == nil {
				tables.Functions()(yield)
			}
		})
	})
	return f.runtime
}
