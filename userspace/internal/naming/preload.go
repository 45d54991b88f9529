package naming

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// A command waits for its tables, so only those that are quickly made are loaded ahead.
const (
	maxPreloadedSize      = 32 << 20
	maxPreloadedLibraries = 16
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

// Preload opens the files that a process has mapped, and those of the system's libraries that they name. It is a guess,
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
	libraries, _ := fs.preloadPath(path, withTables)
	for _, name := range libraries[:min(len(libraries), maxPreloadedLibraries)] {
		wait.Go(func() {
			for _, directory := range libraryDirectories {
				if _, found := fs.preloadPath(filepath.Join(directory, filepath.Base(name)), withTables); found {
					return
				}
			}
		})
	}
}

// preloadPath returns the libraries that a file names, if it is new.
func (fs *Files) preloadPath(path string, withTable bool) (libraries []string, found bool) {
	descriptor, err := proc.OpenRegular(path)
	if err != nil {
		return nil, false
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
		return nil, true
	}
	content := fs.readContent(descriptor, stated, key, path, fs.options.Symbols)
	if content == nil {
		return nil, false
	} else if content.object == nil {
		content.close()
		return nil, false
	}
	libraries = content.object.ELF.DynamicStrings(elf.DT_NEEDED)
	if withTable && key.Size <= maxPreloadedSize {
		fs.adopt(key, path, content)
	} else {
		fs.add(key, path, content, nil)
	}
	return libraries, true
}
