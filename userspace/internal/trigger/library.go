package trigger

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

const (
	maxProbedFiles = 64
	maxLoaderCache = 16 << 20
)

var defaultLibraryPath = []string{
	"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib",
}

// fileSet holds distinct open files.
type fileSet []*os.File

// add takes the results of an open, and reports whether that worked. It closes a file that it has or has no room for.
// There is room for one more than maxProbedFiles, which shows that the limit was passed.
func (s *fileSet) add(file *os.File, err error) bool {
	if err != nil {
		return false
	}
	info, err := file.Stat()
	if err != nil || len(*s) > maxProbedFiles || slices.ContainsFunc(*s, func(other *os.File) bool {
		otherInfo, _ := other.Stat()
		return os.SameFile(info, otherInfo)
	}) {
		_ = file.Close()
	} else {
		*s = append(*s, file)
	}
	return true
}

func (s fileSet) Close() (err error) {
	for _, file := range s {
		err = errors.Join(err, file.Close())
	}
	return err
}

// findFiles opens what a probe's PATH means to the recorded processes: the files of that path or short name
// that they map, or else the one that they would load or run.
func findFiles(name string, pids []int) (fileSet, error) {
	var files fileSet
	for _, pid := range pids {
		mappings, _ := proc.ExecutableMaps(pid)
		for _, m := range mappings {
			if m.IsFile() && (m.Path == name || isLibraryNamed(m.Path, name)) {
				files.add(proc.OpenMapping(pid, &m, nil))
			}
		}
	}
	if strings.Contains(name, "/") {
		file, err := proc.OpenRegular(name)
		if !files.add(file, err) && len(files) == 0 {
			return nil, err
		}
		return files, nil
	}
	if len(files) == 0 {
		// The first process's loader stands for them all, and failing that our own.
		for _, pid := range slices.Concat(pids[:min(len(pids), 1)], []int{os.Getpid()}) {
			if files.add(findLibrary(name, pid)) {
				break
			}
		}
	}
	// One name can be both a library's and a program's, as python3 is.
	if program, err := exec.LookPath(name); err == nil {
		files.add(proc.OpenRegular(program))
	}
	if len(files) == 0 && !files.add(proc.OpenRegular(name)) {
		return nil, fmt.Errorf("%s is not a library that the loader finds, nor a program in PATH: give its path", name)
	}
	return files, nil
}

// isLibraryNamed accepts a file's own name, and "libc" or "c" for libc.so.6, libc-2.31.so and musl's loader.
func isLibraryNamed(file, name string) bool {
	base := path.Base(file)
	if strings.HasPrefix(base, "ld-musl-") {
		base = "libc.so"
	}
	for _, prefix := range []string{name, "lib" + name} {
		rest, ok := strings.CutPrefix(base, prefix)
		versioned := len(rest) > 1 && (rest[0] == '-' || rest[0] == '.') && rest[1] >= '0' && rest[1] <= '9'
		if ok && (rest == "" && prefix == name || strings.HasPrefix(rest, ".so") || versioned && strings.Contains(base, ".so")) {
			return true
		}
	}
	return false
}

// findLibrary searches where a process's loader would.
func findLibrary(name string, pid int) (*os.File, error) {
	root, err := proc.OpenRoot(pid)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	here, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	candidates, directories := searchPath(pid)
	for _, directory := range directories {
		candidates = append(candidates, filesIn(pid, absolute(here, directory))...)
	}
	if cache, err := root.Open("/etc/ld.so.cache"); err == nil {
		text, _ := io.ReadAll(io.LimitReader(cache, maxLoaderCache))
		_ = cache.Close()
		for entry := range bytes.SplitSeq(text, []byte{0}) {
			if bytes.HasPrefix(entry, []byte("/")) {
				candidates = append(candidates, string(entry))
			}
		}
	}
	for _, directory := range defaultLibraryPath {
		candidates = append(candidates, filesIn(pid, directory)...)
	}
	for _, candidate := range candidates {
		if !isLibraryNamed(candidate, name) {
			continue
		}
		if file, err := root.Open(absolute(here, candidate)); err == nil {
			if _, err := openELF(file); err == nil {
				return file, nil
			}
			_ = file.Close()
		}
	}
	return nil, os.ErrNotExist
}

func absolute(here, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(here, name)
}

func filesIn(pid int, directory string) []string {
	names := namesIn(fmt.Sprintf("/proc/%d/root", pid), directory)
	for i, name := range names {
		names[i] = path.Join(directory, name)
	}
	return names
}

// searchPath returns what a process's environment and program put ahead of the system's libraries.
func searchPath(pid int) (preloads, directories []string) {
	split := func(list string) []string {
		return strings.FieldsFunc(list, func(r rune) bool { return r == ':' || r == ' ' })
	}
	for variable := range strings.SplitSeq(readLine(fmt.Sprintf("/proc/%d/environ", pid)), "\x00") {
		switch key, value, _ := strings.Cut(variable, "="); key {
		case "LD_PRELOAD":
			preloads = split(value)
		case "LD_LIBRARY_PATH":
			directories = strings.Split(value, ":")
		}
	}
	program, _ := proc.Executable(pid)
	file, err := os.Open(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil {
		return preloads, directories
	}
	defer func() { _ = file.Close() }()
	before, after := runPaths(file)
	origin := strings.NewReplacer("$ORIGIN", path.Dir(program), "${ORIGIN}", path.Dir(program))
	return preloads, slices.Concat(split(origin.Replace(before)), directories, split(origin.Replace(after)))
}

// runPaths returns the directories that a program lists for before and after LD_LIBRARY_PATH.
func runPaths(file *os.File) (before, after string) {
	parsed, err := openELF(file)
	if err != nil {
		return "", ""
	}
	return strings.Join(parsed.DynamicStrings(elf.DT_RPATH), ":"), strings.Join(parsed.DynamicStrings(elf.DT_RUNPATH), ":")
}

func openELF(file *os.File) (*elffile.File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return elffile.Open(file, info.Size())
}
