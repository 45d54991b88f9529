package naming

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// A command waits for its tables, so only those that are quickly made are loaded ahead.
const (
	maxPreloadedSize      = 32 << 20
	maxPreloadedLibraries = 16
	maxOwnDirectories     = 8
)

var libraryDirectories = []string{"/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"}

// LoadVDSO adds the one file that no source announces.
func (fs *Files) LoadVDSO() {
	image, err := proc.VDSO()
	if err != nil {
		return // the kernel maps none
	}
	if file, err := object.OpenImage(image, proc.VDSOName, fs.options.Symbols); err == nil {
		fs.adopt(source.FileKey{}, file.Path, fs.contentOf(file))
	}
}

// Preload opens the files that a process has mapped, and the libraries that they name. It is a guess,
// which lets the very first sample have its script frames. Tables spare the ring a burst of hand-overs from a probe.
func (fs *Files) Preload(pid int, withTables bool) {
	var wait sync.WaitGroup
	defer wait.Wait()
	mappings, _ := proc.ExecutableMaps(pid)
	for _, m := range mappings {
		if m.IsFile() {
			wait.Go(func() { fs.PreloadProgram(m.Path, withTables) })
		}
	}
}

// PreloadProgram is Preload for a program that has yet to run.
func (fs *Files) PreloadProgram(path string, withTables bool) {
	var wait sync.WaitGroup
	defer wait.Wait()
	needs, _ := fs.preloadPath(path, withTables)
	for _, name := range needs.libraries[:min(len(needs.libraries), maxPreloadedLibraries)] {
		wait.Go(func() {
			for _, directory := range slices.Concat(needs.directories, libraryDirectories) {
				if _, found := fs.preloadPath(filepath.Join(directory, filepath.Base(name)), withTables); found {
					return
				}
			}
		})
	}
}

// needs is the libraries that a file names, and the directories in which it wants them looked for first.
type needs struct{ libraries, directories []string }

func needsOf(file *elffile.File, path string) needs {
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(path), "${ORIGIN}", filepath.Dir(path))
	lists := slices.Concat(file.DynamicStrings(elf.DT_RUNPATH), file.DynamicStrings(elf.DT_RPATH))
	n := needs{libraries: file.DynamicStrings(elf.DT_NEEDED)}
	for directory := range strings.SplitSeq(strings.Join(lists, ":"), ":") {
		if len(n.directories) == maxOwnDirectories || len(directory) > unix.PathMax {
			break
		}
		if directory = origin.Replace(directory); filepath.IsAbs(directory) {
			n.directories = append(n.directories, directory)
		}
	}
	return n
}

// preloadPath returns what a file needs, if it is new.
func (fs *Files) preloadPath(path string, withTable bool) (needed needs, found bool) {
	descriptor, err := proc.OpenRegular(path)
	if err != nil {
		return needs{}, false
	}
	stated := keyOf(descriptor)
	key, err := fs.options.Mirror.KeyOfFile(descriptor)
	if err != nil {
		key = stated
	}
	fs.mutex.Lock()
	known := fs.keys[key] != nil
	fs.mutex.Unlock()
	if path, err = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", descriptor.Fd())); err != nil || known {
		_ = descriptor.Close()
		return needs{}, true
	}
	content := fs.readContent(descriptor, stated, key, path, fs.options.Symbols)
	if content == nil {
		return needs{}, false
	} else if content.object == nil {
		content.close()
		return needs{}, false
	}
	needed = needsOf(content.object.ELF, path)
	if withTable && key.Size <= maxPreloadedSize {
		fs.adopt(key, path, content)
	} else {
		fs.add(key, path, content, nil)
	}
	return needed, true
}
