package launch

import (
	"debug/elf"
	"regexp"
	"slices"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/proc"
)

// maxImportBytes is far above what a program that needs only the standard libraries has for its dynamic names.
const maxImportBytes = 1 << 20

var (
	standardLibrary = regexp.MustCompile(`^(libc|libm|libpthread|libgcc_s|libstdc\+\+|ld-linux-x86-64)\.so`)
	// The linker may store a name as the tail of a longer one, so only the end is certain.
	launcher = regexp.MustCompile(`(exec[a-z]*|posix_spawnp?|system|popen|dlm?open|syscall)\x00`)
)

// SeemsSelfContained reports whether a program imports no way to run other code than its own and the standard
// libraries'. It is a guess, fit only for saving work.
func SeemsSelfContained(path string) bool {
	descriptor, err := proc.OpenRegular(path)
	if err != nil {
		return false
	}
	defer func() { _ = descriptor.Close() }()
	info, err := descriptor.Stat()
	if err != nil {
		return false
	}
	file, err := elffile.Open(descriptor, info.Size())
	if err != nil {
		return false
	}
	libraries, table, size := file.DynamicStrings(elf.DT_NEEDED), file.DynamicValues(elf.DT_STRTAB), file.DynamicValues(elf.DT_STRSZ)
	if len(libraries) == 0 || len(table) == 0 || len(size) == 0 || size[0] > maxImportBytes {
		return false
	}
	names := file.Loaded(table[0], size[0])
	return names != nil && !launcher.Match(names) && !slices.ContainsFunc(libraries, func(name string) bool { return !standardLibrary.MatchString(name) })
}
