package labels

import (
	"bytes"
	"debug/elf"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/stackweave/stackweave/internal/elffile"
)

const maxNoteBytes = 4096

// describeExecutable adds the labels that come from the executable's content.
func describeExecutable(s set, content *io.SectionReader) {
	s.put(metaFileID, elffile.Hash(content, content.Size()))
	file, err := elffile.Open(content, content.Size())
	if err != nil {
		return
	}
	s.put(metaBuildID, file.BuildID())
	s.put(metaCompiler, compilerOf(file))
	dynamic := slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	s.put(metaStatic, strconv.FormatBool(!dynamic))
	s.put(metaStripped, strconv.FormatBool(file.Section(".symtab") == nil))
}

// compilerOf names the compiler and its version. GCC is asked about last, as it built the start-up code of most others.
func compilerOf(file *elffile.File) string {
	// The version follows a header of 32 bytes, as a string with its length before it.
	if info := startOf(file, ".go.buildinfo"); len(info) > 33 {
		return strings.TrimSpace("Go " + versionIn(string(info[33:min(len(info), 33+int(info[32]))])))
	}
	comments := bytes.Split(startOf(file, ".comment"), []byte{0})
	for _, compiler := range []struct{ name, mark string }{
		{"GHC", "GHC "}, {"Rust", "rustc version "}, {"Clang", "clang version "}, {"GCC", "GCC: "},
	} {
		for _, comment := range comments {
			if _, rest, found := strings.Cut(string(comment), compiler.mark); found {
				if compiler.name == "GCC" {
					rest = rest[strings.IndexByte(rest, ')')+1:] // past the packager's own version
				}
				return strings.TrimSpace(compiler.name + " " + versionIn(rest))
			}
		}
	}
	return ""
}

func startOf(file *elffile.File, name string) []byte {
	section := file.Section(name)
	if section == nil {
		return nil
	}
	data, _ := file.Bytes(section.Offset, min(section.FileSize, maxNoteBytes)) // a damaged section names no compiler
	return data
}

// versionIn returns the first run of digits and dots.
func versionIn(text string) string {
	runs := strings.FieldsFunc(text, func(r rune) bool { return r != '.' && !unicode.IsDigit(r) })
	if len(runs) == 0 {
		return ""
	}
	return runs[0]
}
