package naming

import (
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

// deferral is what a file needs so that its frames can be named later.
type deferral struct {
	// segments has the deferred form of each of the file's. It is nil unless the file has an excerpt now.
	segments map[*stack.Object]*stack.Object
	// lookUps counts the harvests that have had to look for new names in the file.
	lookUps int
}

// excerptID returns "" if the file can have no excerpt now. Runtimes stitch by the names in their own files, and
// Haskell's come from the code.
func (fs *Files) excerptID(f *File) string {
	content := f.content.Load()
	if fs.options.Excerpts == nil || content == nil || content.object == nil {
		return ""
	}
	if fs.Recognise(f); f.builds != 0 {
		return ""
	}
	return string(f.cacheKey(content))
}

// checkExcerpt comes before a call of Locate takes its first frame of a file.
func (fs *Files) checkExcerpt(f *File) {
	if id := fs.excerptID(f); id == "" || !fs.options.Excerpts.Use(id) {
		f.deferral.segments = nil
	} else if f.deferral.segments == nil {
		f.deferral = deferral{segments: map[*stack.Object]*stack.Object{}}
		f.dropSymbols()
	}
}

// earnExcerpt follows a look-up. An excerpt is not worth making for a file that is met once. If none comes of it, the
// tries grow further apart.
func (fs *Files) earnExcerpt(f *File, c *content) {
	f.deferral.lookUps++
	if n := f.deferral.lookUps; n > 1 && n&(n-1) == 0 && f.deferral.segments == nil {
		if id := fs.excerptID(f); id != "" {
			go fs.options.Excerpts.Add(id, c.object, c.isIntact)
		}
	}
}

// deferred returns the location of a frame in a file that has an excerpt. Nothing is kept of it after this call of Locate.
func (u *unnamed) deferred(f *File, frame source.Frame) *stack.Location {
	location := u.byFrame[frame]
	if location != nil {
		return location
	}
	location = f.content.Load().object.Symbols.Place(uint64(frame.Offset()))
	// Outside the executable segments there is nothing to name.
	if segment := location.Object; segment.Limit != 0 {
		if location.Object = f.deferral.segments[segment]; location.Object == nil {
			location.Object = new(*segment)
			location.Object.Excerpt, f.deferral.segments[segment] = string(f.knownKey), location.Object
		}
	}
	u.byFrame[frame] = location
	return location
}
