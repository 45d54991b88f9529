package naming

import (
	"cmp"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// Scripted returns the build in the file whose frames are script frames, or nil. It does not wait for the file to be
// opened, and a nil file has none.
func (f *File) Scripted() (runtime int, build runtimes.Scripted) {
	if f == nil || f.content.Load() == nil {
		return 0, nil
	}
	for _, found := range f.content.Load().found {
		if build, ok := found.Build.(runtimes.Scripted); ok {
			return found.Number, build
		}
	}
	return 0, nil
}

// Recognise returns what all runtimes find in a file, the slow ones too. It must not run beside the namer.
func (fs *Files) Recognise(f *File) []runtimes.Found {
	if f.isRecognised {
		return f.found
	}
	content := f.content.Load()
	if f.isRecognised = content != nil; content == nil || content.object == nil {
		return nil
	}
	f.found = fs.options.Runtimes.Recognise(content.forRuntimes, true, slices.Clone(content.found))
	for _, found := range f.found {
		if f.unread = cmp.Or(found.Unread, f.unread); found.Build == nil {
			continue
		}
		if f.builds |= 1 << found.Number; fs.options.Recognised != nil {
			fs.options.Recognised(f.path, found.Build)
		}
	}
	return f.found
}
