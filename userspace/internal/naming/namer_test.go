package naming

import (
	"os"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

func TestKindThatNoRuntimeClaimsIsAFault(t *testing.T) {
	files := NewFiles(Options{Runtimes: all.List, Limit: 1 << 30})
	defer files.Close()
	file, _, err := files.Keep(source.FileKey{Inode: 1}, func(options symbolize.Options) (*object.File, error) {
		descriptor, err := os.Open(os.Args[0])
		if err != nil {
			return nil, err
		}
		return object.Open(descriptor, os.Args[0], options)
	})
	if err != nil {
		t.Fatal(err)
	}
	namer := NewNamer(files, runtimes.Options{})
	defer namer.Close()
	entry, _ := file.Object().ELF.OffsetOf(file.Object().ELF.Entry)
	frame := source.FileFrame(file.ID(), uint32(entry))
	named := namer.Name([]Request{{Stack: &Stack{Frames: []source.Frame{frame.As(source.InScript - 1), frame}}, Process: files.NewProcess(0), Hits: 1}})[0]
	if notes := namer.TakeNotes(); named[0].Name(0) != "[unknown]" || !strings.Contains(named[1].Name(0), "_rt0_amd64") ||
		len(notes) != 1 || !strings.Contains(notes[0], "no runtime claims") {
		t.Errorf("got %s, %s and the notes %q", named[0].Name(0), named[1].Name(0), notes)
	}
}
