package namecache

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const keyBytes = 16

// Key stands for all that a file's names depend on. It is the name of the file's log.
type Key string

// KeyOf returns the key of an executable file, with its separate debug file or nil.
//
// A build id would not do: any user can write a file with libc's, and so choose the names in everyone's stacks. Nobody
// can choose the device, the inode and the time of change together.
func KeyOf(file source.FileKey, binary, debug *os.File) (_ Key, ok bool) {
	file.Instance = 0 // it does not outlast a boot
	facts := fmt.Append(nil, file)
	for _, descriptor := range []*os.File{binary, debug} {
		if descriptor == nil {
			continue
		}
		info, err := descriptor.Stat()
		if err != nil {
			return "", false
		}
		stat := info.Sys().(*syscall.Stat_t)
		// An overlay has another device at each mount. The source's key has the binary's true one.
		if facts = fmt.Appendln(facts, "", stat.Ino, stat.Size, stat.Ctim); descriptor == debug {
			facts = fmt.Appendln(facts, stat.Dev)
		}
	}
	return hashOf(facts)
}

// KeyOfExcerpt returns the key of the excerpt with an id, which another build may have made.
func KeyOfExcerpt(id string) (_ Key, ok bool) { return hashOf([]byte(id)) }

func hashOf(facts []byte) (_ Key, ok bool) {
	sum := sha256.Sum256(append(facts, ownBuild()...))
	return Key(hex.EncodeToString(sum[:keyBytes])), ownBuild() != ""
}

// ownBuild tells this build of Stackweave from any other, which may name code better or write other records.
var ownBuild = sync.OnceValue(func() string {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return ""
	}
	defer func() { _ = program.Close() }()
	info, err := program.Stat()
	if err != nil {
		return ""
	}
	return elffile.Hash(program, info.Size()) // its first page holds Go's build id
})

// IsKey reports whether a name has the form of a Key.
func IsKey(name string) bool {
	return len(name) == 2*keyBytes && strings.Trim(name, "0123456789abcdef") == ""
}
