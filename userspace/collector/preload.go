package collector

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/kernel"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// A command waits for its tables, so only those that are quickly made are loaded ahead.
const (
	maxPreloadedSize      = 32 << 20
	maxPreloadedLibraries = 16
)

var libraryDirectories = []string{"/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"}

func (fs *files) loadVDSO() error {
	image, err := proc.VDSO()
	if err != nil {
		return nil // the kernel maps none
	}
	file, err := object.OpenImage(image, "[vdso]", fs.symbolize)
	if err != nil {
		return err
	}
	fs.adopt(kernel.FileKey{}, file.Path, contentOf(file))
	return nil
}

// preload loads the tables of the files that a process has mapped, and those of the system's libraries that they
// name. It is a guess, which spares the ring a burst of hand-overs from a probe.
func (fs *files) preload(pid int) {
	var wait sync.WaitGroup
	defer wait.Wait()
	mappings, _ := proc.ExecutableMaps(pid)
	for _, m := range mappings {
		if m.IsFile() {
			wait.Go(func() { fs.preloadProgram(m.Path) })
		}
	}
}

func (fs *files) preloadProgram(path string) {
	var wait sync.WaitGroup
	defer wait.Wait()
	libraries, _ := fs.preloadPath(path)
	for _, name := range libraries[:min(len(libraries), maxPreloadedLibraries)] {
		wait.Go(func() { fs.preloadLibrary(name) })
	}
}

func (fs *files) preloadLibrary(name string) {
	for _, directory := range libraryDirectories {
		if _, found := fs.preloadPath(filepath.Join(directory, filepath.Base(name))); found {
			return
		}
	}
}

// preloadPath returns the libraries that a file names, if it is new.
func (fs *files) preloadPath(path string) (libraries []string, found bool) {
	descriptor, err := proc.OpenRegular(path)
	if err != nil {
		return nil, false
	}
	stated := keyOf(descriptor)
	key, err := fs.kernel.KeyOfFile(descriptor)
	if err != nil {
		key = stated
	}
	fs.mutex.Lock()
	known := fs.keys[key] != nil
	fs.mutex.Unlock()
	if path, err = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", descriptor.Fd())); err != nil || known || key.Size > maxPreloadedSize {
		_ = descriptor.Close()
		return nil, true
	}
	content := readContent(descriptor, stated, key, path, fs.symbolize)
	if content == nil {
		return nil, false
	} else if content.object == nil {
		content.close()
		return nil, false
	}
	libraries = content.object.ELF.DynamicStrings(elf.DT_NEEDED)
	fs.adopt(key, path, content)
	return libraries, true
}
