// Package sampler installs the library that samples a command's allocations from within, so that only the sampled
// blocks and their frees trap into the kernel. Its source is in c.
package sampler

//go:generate clang-16 -target x86_64-linux-gnu -O2 -Wall -Werror -ffreestanding -fno-builtin -fno-stack-protector -fno-ident -fasynchronous-unwind-tables -fvisibility=hidden -fPIC -shared -nostdlib --ld-path=ld.lld-16 -Wl,-z,now,-z,separate-code,-Bsymbolic,--hash-style=both,--build-id=none -o sampler_gen.so c/sampler.c
//go:generate llvm-strip-16 --strip-debug --remove-section=.comment sampler_gen.so

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/elffile"
)

const (
	// Sampled is called with a block's address, or zero if its free will not be seen; its size; and the bytes that it
	// stands for. Released is called with the address.
	Sampled, Released = "stackweave_sampled", "stackweave_released"

	namePrefix = "stackweave-sampler-"
)

//go:embed sampler_gen.so
var library []byte

// Is reports whether a path is that of a sampler.
func Is(path string) bool { return strings.HasPrefix(filepath.Base(path), namePrefix) }

// Install writes a sampler that takes one sample in so many bytes, and returns its path. Unless the interval is
// fixed, a thread that would take too many samples raises it. The file is never removed, since a command's descendants
// may go on to load it long after the recording.
func Install(interval uint64, fixed bool) (string, error) {
	contents, err := withSettings(interval, fixed)
	if err != nil {
		return "", err
	}
	directory, err := cacheDirectory()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(contents)
	path := filepath.Join(directory, fmt.Sprintf("%s%x.so", namePrefix, sum[:8]))
	if present, _ := os.ReadFile(path); bytes.Equal(present, contents) {
		return path, nil
	}
	file, err := os.CreateTemp(directory, ".new")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(contents)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return "", err
	}
	// A file that another recording has just made, and probes, must stay.
	if err = os.Link(file.Name(), path); err != nil {
		if present, _ := os.ReadFile(path); !bytes.Equal(present, contents) {
			return path, os.Rename(file.Name(), path)
		}
	}
	return path, nil
}

// withSettings returns the library with stackweave_settings, of c/choose.h, filled in.
func withSettings(interval uint64, fixed bool) ([]byte, error) {
	file, err := elffile.Open(bytes.NewReader(library), int64(len(library)))
	if err != nil {
		return nil, err
	}
	symbol, _ := file.Exports().Find("stackweave_settings")
	offset, _ := file.OffsetOf(symbol.Value)
	contents := slices.Clone(library)
	binary.LittleEndian.PutUint64(contents[offset:], interval)
	if fixed {
		binary.LittleEndian.PutUint64(contents[offset+8:], 0)
	}
	return contents, nil
}

// cacheDirectory is never a temporary one, where another user could put a library of that name once it was cleaned.
func cacheDirectory() (directory string, err error) {
	if directory = os.Getenv("CACHE_DIRECTORY"); directory == "" {
		base := "/var/cache"
		if os.Geteuid() != 0 {
			if base, err = os.UserCacheDir(); err != nil {
				return "", err
			}
		}
		directory = filepath.Join(base, "stackweave")
	}
	if !filepath.IsAbs(directory) || strings.ContainsAny(directory, ": $") {
		return "", fmt.Errorf("LD_PRELOAD cannot name a file in %q", directory)
	}
	if _, err := os.Stat(directory); err != nil {
		// Whatever the umask, a command that changes its user must still read it.
		if err := errors.Join(os.MkdirAll(directory, 0o755), os.Chmod(directory, 0o755)); err != nil {
			return "", err
		}
	}
	var system unix.Statfs_t
	if unix.Statfs(directory, &system) == nil && system.Flags&unix.ST_NOEXEC != 0 {
		return "", fmt.Errorf("%s is mounted noexec", directory)
	}
	return directory, nil
}

// Preload has a command and its descendants load a sampler ahead of all else.
func Preload(command *exec.Cmd, path string) {
	environment := command.Environ()
	prepend := func(name, value string) string {
		for _, variable := range environment {
			if old, ok := strings.CutPrefix(variable, name+"="); ok && old != "" {
				return name + "=" + value + ":" + old
			}
		}
		return name + "=" + value
	}
	// AddressSanitizer would end a program in which it is not the first library.
	command.Env = append(environment, prepend("LD_PRELOAD", path), prepend("ASAN_OPTIONS", "verify_asan_link_order=0"))
}
