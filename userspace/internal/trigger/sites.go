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
	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/pclntab"
	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/internal/x86"
	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

const (
	// maxSites bounds the places of one user probe.
	maxSites = 1024
	// maxSymbolBytes bounds a symbol table, and its names.
	maxSymbolBytes = 512 << 20
)

// site is one instruction to probe. Its offset and its semaphore's are places in the file.
type site struct {
	file              *os.File
	offset, semaphore uint64
	weight            argument
	late              lateSemaphore
	// onReturn has the kernel run the program when the function that starts here returns.
	onReturn bool
	// role is set for an allocator's site, whose program takes it in place of an event's index.
	role role
}

func (s site) cookie(event uint8) uint64 { return s.weight.cookie(event | uint8(s.role)) }

type symbol struct {
	name          string
	address, size uint64
	kind          elf.SymType
	isGo          bool
}

// isChooser reports whether the function is run once, by the loader, to pick the code that callers get.
func (s symbol) isChooser() bool { return s.kind == elf.STT_GNU_IFUNC }

type probedFile struct {
	file *os.File
	// path is for messages.
	path    string
	elf     *elffile.File
	symbols func() []symbol
}

// findSites resolves a user probe. The sites need the files to stay open.
func (e *Event) findSites(pids []int) (files fileSet, sites []site, err error) {
	if files, err = findFiles(e.place, pids); err != nil {
		return nil, nil, err
	}
	for _, file := range files {
		found, fileErr := e.sitesIn(file)
		sites, err = append(sites, found...), cmp.Or(err, fileErr)
	}
	if len(sites) > maxSites {
		sites, err = nil, fmt.Errorf("%d places match, more than the limit of %d", len(sites), maxSites)
	}
	if len(sites) == 0 {
		_ = files.Close()
		return nil, nil, err
	}
	return files, sites, nil
}

func (e *Event) sitesIn(file *os.File) ([]site, error) {
	probed, err := openProbed(file)
	switch {
	case err != nil:
		return nil, err
	case e.provider != "":
		return e.staticSites(probed)
	}
	return e.functionSites(probed)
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

func (f *probedFile) functions() []symbol {
	return slices.DeleteFunc(slices.Clone(f.symbols()), func(s symbol) bool {
		return s.kind != elf.STT_FUNC && s.kind != elf.STT_NOTYPE && !s.isChooser() || !f.isCode(s.address)
	})
}

func (f *probedFile) siteAt(address uint64) (site, error) {
	offset, ok := f.elf.OffsetOf(address)
	if !ok || !f.isCode(address) {
		return site{}, fmt.Errorf("address %#x is not in the code of %s", address, f.path)
	}
	return site{file: f.file, offset: offset}, nil
}

func (e *Event) functionSites(file *probedFile) (sites []site, err error) {
	name, offset := splitOffset(e.name)
	functions, err := file.functionsNamed(name)
	if err != nil {
		return nil, err
	}
	seen := map[uint64]bool{}
	for _, function := range functions {
		if seen[function.address] {
			continue
		}
		seen[function.address] = true
		if e.onReturn {
			if offset != 0 {
				return nil, errors.New("a return probe takes no offset")
			}
			weight, _ := cABI.argument(e.weight)
			returns, err := file.returnSites(function, weight)
			if err != nil {
				return nil, err
			}
			sites = append(sites, returns...)
			continue
		}
		if e.weight != 0 && function.name != name && changedArguments.MatchString(function.name) {
			return nil, fmt.Errorf("the compiler changed the arguments of %s: probe %s, and number them as it takes them",
				name, printable.String(function.name))
		}
		s, err := file.entrySite(function, offset, e.weight)
		if err != nil {
			return nil, err
		}
		sites = append(sites, s)
	}
	return sites, nil
}

func (f *probedFile) entrySite(function symbol, offset uint64, weight int) (site, error) {
	convention := cABI
	if function.isGo {
		convention, offset = goABI, cmp.Or(offset, f.afterStackCheck(function))
	} else if offset == 0 {
		offset = f.afterLandingPad(function)
	}
	// A breakpoint inside an instruction would corrupt the program.
	if offset != 0 && !slices.ContainsFunc(f.instructions(function, offset+1), func(i instruction) bool { return i.offset == offset }) {
		return site{}, fmt.Errorf("no instruction of %s starts at +%#x", printable.String(function.name), offset)
	}
	s, err := f.siteAt(function.address + offset)
	if err == nil {
		s.weight, err = convention.argument(weight)
	}
	return s, err
}

type instruction struct {
	x86asm.Inst
	offset uint64
}

// instructions decodes those that start in the first bytes of a function.
func (f *probedFile) instructions(function symbol, limit uint64) (list []instruction) {
	const longestFunction = 1 << 20
	start, _ := f.elf.OffsetOf(function.address)
	code, _ := f.elf.Bytes(start, min(function.size, limit+x86.MaxLength, longestFunction))
	for offset := uint64(0); offset < min(limit, uint64(len(code))); {
		decoded, ok := x86.Decode(code[offset:])
		if !ok {
			break
		}
		list = append(list, instruction{decoded, offset})
		offset += uint64(decoded.Len)
	}
	return list
}

// afterLandingPad skips an endbr64 that a push follows. The kernel emulates a push, which spares each hit a second trap.
func (f *probedFile) afterLandingPad(function symbol) uint64 {
	const padBytes = 4
	if list := f.instructions(function, padBytes+1); len(list) == 2 && list[0].Op == x86.EndBranch && list[1].Op == x86asm.PUSH {
		return list[1].offset
	}
	return 0
}

// afterStackCheck skips a Go function's comparison with g.stackguard0, which runs again when the stack has grown.
func (f *probedFile) afterStackCheck(function symbol) uint64 {
	const longestCheck = 32
	list := f.instructions(function, longestCheck)
	for i := 1; i < len(list); i++ {
		if guard, ok := list[i-1].Args[1].(x86asm.Mem); ok && guard.Base == x86asm.R14 && list[i].Op == x86asm.JBE {
			return list[i].offset + uint64(list[i].Len)
		}
	}
	return 0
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
