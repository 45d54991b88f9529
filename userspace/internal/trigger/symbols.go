package trigger

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"iter"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ianlancetaylor/demangle"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/pclntab"
	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

// maxSymbolBytes bounds a symbol table, and its names.
const maxSymbolBytes = 512 << 20

type symbol struct {
	name          string
	address, size uint64
	kind          elf.SymType
	isGo          bool
}

// isChooser reports whether the function is run once, by the loader, to pick the code that callers get.
func (s symbol) isChooser() bool { return s.kind == elf.STT_GNU_IFUNC }

// probedFile is an ELF file in which sites are looked for. Whoever opened the file closes it.
type probedFile struct {
	file *os.File
	// path is for messages.
	path    string
	elf     *elffile.File
	symbols func() []symbol
}

func openProbed(file *os.File) (*probedFile, error) {
	path, _ := os.Readlink(descriptorPath(file))
	parsed, err := openELF(file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", printable.String(path), err)
	}
	probed := &probedFile{file: file, path: printable.String(path), elf: parsed}
	probed.symbols = sync.OnceValue(func() []symbol { return allSymbols(parsed, path) })
	return probed, nil
}

// allSymbols lists the symbols of a file, of its debug file, and of its Go code.
func allSymbols(file *elffile.File, path string) (symbols []symbol) {
	if table, _ := pclntab.Open(file); table != nil {
		for function := range table.Functions() {
			if lines := table.Lines(function, function.Start); len(lines) > 0 {
				symbols = append(symbols, symbol{lines[len(lines)-1].Function, function.Start, function.End - function.Start, elf.STT_FUNC, true})
			}
		}
	}
	symbols = appendSymbols(symbols, file.DynamicSymbolsWithin)
	symbols = appendSymbols(symbols, file.SymbolsWithin)
	if named, err := symbolize.Open(file.Reader, file.Size, path, symbolize.Options{}); err == nil {
		defer named.Close()
		if contents := named.DebugFile(); contents != nil {
			if debug, err := elffile.Open(contents, contents.Size()); err == nil {
				symbols = appendSymbols(symbols, debug.SymbolsWithin)
			}
		}
	}
	return symbols
}

func appendSymbols(symbols []symbol, table func(limit uint64) iter.Seq[elf.Symbol]) []symbol {
	for s := range table(maxSymbolBytes) {
		if s.Section != elf.SHN_UNDEF {
			name, _, _ := strings.Cut(s.Name, "@")
			symbols = append(symbols, symbol{name, s.Value, s.Size, elf.ST_TYPE(s.Info), false})
		}
	}
	return symbols
}

func (f *probedFile) isCode(address uint64) bool {
	return slices.ContainsFunc(f.elf.Progs, func(p *elf.Prog) bool {
		return p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 && address-p.Vaddr < p.Filesz
	})
}

// goEntries returns the addresses at which Go's functions start.
func (f *probedFile) goEntries() map[uint64]bool {
	entries := map[uint64]bool{}
	for _, s := range f.symbols() {
		if s.isGo {
			entries[s.address] = true
		}
	}
	return entries
}

func (f *probedFile) functions() []symbol {
	return slices.DeleteFunc(slices.Clone(f.symbols()), func(s symbol) bool {
		return s.kind != elf.STT_FUNC && s.kind != elf.STT_NOTYPE && !s.isChooser() || !f.isCode(s.address)
	})
}

var (
	// A clone has an entry of its own. A fragment is reached from the function that it was split from.
	cloneSuffix      = regexp.MustCompile(`(\.(constprop|isra|lto_priv|llvm|__uniq)\.[0-9]+)+$`)
	changedArguments = regexp.MustCompile(`\.(constprop|isra)\.[0-9]+`)
	fragment         = regexp.MustCompile(`\.(cold|part)(\.[0-9]+|$)`)
)

// functionsNamed takes a symbol, a demangled name with or without parameters, a pattern with *, or a function's address.
func (f *probedFile) functionsNamed(name string) ([]symbol, error) {
	if address, err := strconv.ParseUint(name, 0, 64); err == nil {
		return f.functionAt(address)
	}
	functions := f.functions()
	found := matchFunctions(functions, name)
	if len(found) == 0 {
		known := make([]string, len(functions))
		for i, function := range functions {
			known[i] = symbolize.Demangle(function.name)
		}
		return nil, fmt.Errorf("no function %s in %s%s", name, f.path,
			cmp.Or(suggest(name, known), "; it may have been inlined, or its symbol stripped"))
	}
	if slices.ContainsFunc(found, func(s symbol) bool { return s.isChooser() && s.name == name }) ||
		!slices.ContainsFunc(found, func(s symbol) bool { return !s.isChooser() }) {
		return nil, fmt.Errorf("%s in %s only chooses an implementation at start-up: probe those, which glibc's debug file names __%s_*",
			name, f.path, name)
	}
	return slices.DeleteFunc(found, symbol.isChooser), nil
}

// functionAt accepts an address that the unwind tables give as the start of a function.
func (f *probedFile) functionAt(address uint64) ([]symbol, error) {
	s, err := f.siteAt(address)
	if err != nil {
		return nil, err
	}
	tables, err := unwindtables.Open(f.elf.Reader, f.elf.Size)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", f.path, err)
	}
	start, end, ok := tables.FunctionAt(s.offset)
	if !ok || start != s.offset {
		return nil, errors.New("no function starts at that address; a place inside one is written FUNCTION+OFFSET")
	}
	return []symbol{{name: fmt.Sprintf("%#x", address), address: address, size: end - start}}, nil
}

// matchFunctions tries the cheap and exact readings of a name first.
func matchFunctions(functions []symbol, name string) (found []symbol) {
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(name, "")), `\*`, ".*") + "$")
	for _, matches := range []func(string) bool{
		func(s string) bool { return s == name || cloneSuffix.ReplaceAllString(s, "") == name },
		func(s string) bool {
			s = cloneSuffix.ReplaceAllString(s, "")
			return !fragment.MatchString(s) && (symbolize.Demangle(s) == name || strings.HasSuffix(name, ")") && demangle.Filter(s) == name)
		},
		func(s string) bool { return !fragment.MatchString(s) && pattern.MatchString(symbolize.Demangle(s)) },
	} {
		for _, function := range functions {
			if matches(function.name) {
				found = append(found, function)
			}
		}
		if found != nil {
			break
		}
	}
	return found
}
