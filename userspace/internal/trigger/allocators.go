package trigger

import (
	"debug/elf"
	"slices"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/sampler"
)

// role is enum site_role in bpf/core/allocations.h.
type role uint8

const (
	roleRefill role = iota
	roleRelease
	roleSampled
	roleNew
	roleMalloc
	roleCalloc
	roleRealloc
	rolePosixMemalign
	roleMmap
	roleMremap
)

// allocatorFunction gives functions a role, and the number of the argument that is its operand.
type allocatorFunction struct {
	role    role
	operand int
	names   []string
}

var (
	// mallocFamily is looked for under each of mallocPrefixes that has a malloc.
	mallocPrefixes = []string{"", "je_", "_rjem_", "tc_", "mi_"}
	mallocFamily   = []allocatorFunction{
		{roleMalloc, 1, []string{"malloc", "valloc", "pvalloc", "mallocx", "zalloc", "malloc_aligned", "zalloc_aligned"}},
		{roleMalloc, 2, []string{"memalign", "aligned_alloc"}},
		{roleCalloc, 2, []string{"calloc"}},
		{roleRealloc, 2, []string{"realloc", "rallocx", "realloc_aligned"}},
		{rolePosixMemalign, 3, []string{"posix_memalign"}},
		{roleRelease, 1, []string{"free", "dallocx", "sdallocx", "free_sized", "munmap"}},
		{roleMmap, 2, []string{"mmap"}},
		{roleMremap, 3, []string{"mremap"}},
	}
	// A file with one of ownOperatorMarks has operators that do not call malloc.
	ownOperatorMarks = []string{"mallctl", "tc_malloc", "mi_malloc"}
	operators        = []allocatorFunction{
		{roleNew, 1, []string{"_Znwm", "_Znam", "_ZnwmSt11align_val_t", "_ZnamSt11align_val_t"}},
		{roleMalloc, 1, []string{
			"_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t", "_ZnwmSt11align_val_tRKSt9nothrow_t", "_ZnamSt11align_val_tRKSt9nothrow_t",
		}},
		{roleRelease, 1, []string{
			"_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm", "_ZdlPvSt11align_val_t", "_ZdaPvSt11align_val_t",
			"_ZdlPvmSt11align_val_t", "_ZdaPvmSt11align_val_t",
		}},
	}
	samplerFunctions = []allocatorFunction{{roleSampled, 1, []string{sampler.Sampled}}, {roleRelease, 1, []string{sampler.Released}}}
)

// functionFinder looks among a file's exports, and in a program also among its other symbols.
func (f *probedFile) functionFinder(isProgram bool) func(name string) (symbol, bool) {
	exports, others := f.elf.Exports(), map[string]symbol{}
	if isProgram {
		for _, s := range appendSymbols(nil, f.elf.SymbolsWithin) {
			others[s.name] = s
		}
	}
	return func(name string) (symbol, bool) {
		found := others[name]
		if s, ok := exports.Find(name); ok {
			found = symbol{name: name, address: s.Value, size: s.Size, kind: elf.ST_TYPE(s.Info)}
		}
		return found, found.kind == elf.STT_FUNC && f.isCode(found.address)
	}
}

// mallocSites returns the sites that see every call of an allocator in the file.
func (f *probedFile) mallocSites(isProgram bool) (sites []site) {
	find := f.functionFinder(isProgram)
	has := func(name string) bool { _, ok := find(name); return ok }
	if slices.ContainsFunc(ownOperatorMarks, has) {
		// These come first, since one that throws may share its code with a function of the family.
		sites = f.appendSites(sites, find, "", operators)
	}
	for _, prefix := range mallocPrefixes {
		if has(prefix+"malloc") || has(prefix+"malloc_aligned") {
			sites = f.appendSites(sites, find, prefix, mallocFamily)
		}
	}
	return sites
}

// appendSites adds the sites of those functions that the file has. Of several names for the same code, the first counts.
func (f *probedFile) appendSites(sites []site, find func(string) (symbol, bool), prefix string, functions []allocatorFunction) []site {
	for _, function := range functions {
		for _, name := range function.names {
			found, ok := find(prefix + name)
			if !ok {
				continue
			}
			s, err := f.entrySite(found, 0, function.operand)
			if err != nil || slices.ContainsFunc(sites, func(other site) bool { return other.offset == s.offset }) {
				continue
			}
			s.role = function.role
			sites = append(sites, s)
			// From roleMalloc on, the block is known only once the call returns.
			if s.role >= roleMalloc {
				sites = append(sites, site{file: s.file, offset: s.offset, onReturn: true})
			}
		}
	}
	return sites
}

// runtimeSites returns the sites that a runtime offers.
func (f *probedFile) runtimeSites(offered []runtimes.AllocationSite) (sites []site, err error) {
	for _, o := range offered {
		s, err := f.siteAt(o.Address)
		if err == nil {
			s.weight, err = parseOperand(o.Operand, func(string) (int64, bool) { return 0, false })
		}
		if err != nil {
			return nil, err
		}
		s.role = role(o.Role)
		sites = append(sites, s)
	}
	return sites, nil
}
