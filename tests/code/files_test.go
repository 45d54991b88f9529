package code

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

var acrossFiles = glibc.toMain + ";repeat" + within("near", "far", "(calls_back@plt|calls_back(;leaf)?)")

func linkWith(t *testing.T, linker string) []string {
	if linker != "lld" {
		testkit.Need(t, "ld."+linker)
		return []string{"-fuse-ld=" + linker}
	}
	directory := t.TempDir()
	if err := os.Symlink(testkit.Need(t, "ld.lld-16"), filepath.Join(directory, "ld.lld")); err != nil {
		t.Fatal(err)
	}
	return []string{"-B" + directory, "-fuse-ld=lld"}
}

func buildLibrary(t *testing.T, args ...string) string {
	return testkit.Build(t, "library.so", "gcc", append(args, "-O2", "-shared", "-fPIC", "testdata/library.c")...)
}

func requireAcrossFiles(t *testing.T, program string) {
	t.Helper()
	record(t, program, "near").requireChain(t, acrossFiles).requireSeen(t, "leaf")
}

func requireThroughPLT(t *testing.T, program string) {
	t.Helper()
	record(t, program, "through_plt").requireChain(t, glibc.toMain+";repeat"+within("through_plt", "empty(@plt)?")).requireSeen(t, "empty@plt")
}

func TestLinkers(t *testing.T) {
	t.Parallel()
	for _, linker := range []string{"bfd", "gold", "lld", "mold"} {
		t.Run(linker, func(t *testing.T) {
			t.Parallel()
			use := linkWith(t, linker)
			library := buildLibrary(t, use...)
			build := func(args ...string) string {
				return glibc.build(t, append(append(args, use...), "linked.c", library)...)
			}
			program := build()
			requireAcrossFiles(t, program)
			requireThroughPLT(t, program)
			requireAcrossFiles(t, build("-fno-pie", "-no-pie", "-Wl,--section-start=far_text=0x900123"))
			if linker != "gold" {
				requireThroughPLT(t, build("-fcf-protection", map[string]string{"bfd": "-Wl,-z,ibtplt", "lld": "-Wl,-z,force-ibt", "mold": "-Wl,-z,now"}[linker]))
			}
		})
	}
}

// The loader looks the symbol up at each call, under a frame whose CFA is in rbx.
func TestLazyBinding(t *testing.T) {
	t.Parallel()
	for _, linker := range []string{"bfd", "lld", "mold"} {
		program := glibc.build(t, append(linkWith(t, linker), "-Wl,-z,lazy", "linked.c", buildLibrary(t))...)
		profile := record(t, "env", "LD_BIND_NOT=1", program, "through_plt")
		profile.Folded = profile.Matching(`^program;`)
		profile.requireChain(t, glibc.toMain+";repeat(;through_plt"+anyFrames+")?").requireSeen(t, "through_plt;"+oneFrame+";"+oneFrame)
	}
}

func TestNoSectionHeaders(t *testing.T) {
	t.Parallel()
	library := buildLibrary(t)
	program := glibc.build(t, "-rdynamic", "linked.c", library)
	for _, path := range []string{library, program} {
		testkit.Run(t, "llvm-objcopy-16", "--strip-sections", path)
	}
	record(t, program, "near").requireChain(t, strings.Replace(acrossFiles, "calls_back@plt", `calls_back@plt|program\+0x[0-9a-f]+`, 1)).requireSeen(t, "leaf")
}

// No instruction tells how these frames are laid out, so only their CFI can give the chain.
const opaqueFrames = `
	.text
	.globl calls_back, empty
	.type calls_back, @function
calls_back:
	.cfi_startproc
	sub size(%rip), %rsp
	.cfi_def_cfa_offset 208
	call *%rdi
	add size(%rip), %rsp
	.cfi_def_cfa_offset 8
empty:	ret
	.cfi_endproc
	.size calls_back, . - calls_back
	.data
size:	.quad 200
	.section .note.GNU-stack, "", @progbits
`

func buildOpaque(t *testing.T, prefix string, args ...string) string {
	return testkit.Build(t, "library.so", "gcc", append(args, "-shared", testkit.TempFile(t, "library.s", prefix+opaqueFrames))...)
}

func TestDebugFrame(t *testing.T) {
	t.Parallel()
	const id = "5eed0123456789abcdef0123456789abcdef0123"
	build := func(t *testing.T, args ...string) string {
		return buildOpaque(t, ".cfi_sections .debug_frame", append(args, "-Wl,--build-id=0x"+id)...)
	}
	split := func(t *testing.T, from, library, debug string) {
		if err := os.MkdirAll(filepath.Dir(debug), 0o700); err != nil {
			t.Fatal(err)
		}
		testkit.Run(t, "objcopy", "--only-keep-debug", "--compress-debug-sections", from, debug)
		testkit.Run(t, "strip", library)
	}
	t.Run("in the file", func(t *testing.T) { requireAcrossFiles(t, glibc.build(t, "linked.c", build(t))) })
	t.Run("by a link to its own name", func(t *testing.T) {
		library := build(t)
		debug := filepath.Join(filepath.Dir(library), ".debug", filepath.Base(library))
		split(t, library, library, debug)
		testkit.Run(t, "objcopy", "--add-gnu-debuglink="+debug, library)
		requireAcrossFiles(t, glibc.build(t, "linked.c", library))
	})
	t.Run("by the build id of a prelinked library", func(t *testing.T) {
		library, directory := build(t, "-Wl,-Ttext-segment=0x3000000"), t.TempDir()
		split(t, build(t), library, filepath.Join(directory, ".build-id", id[:2], id[2:]+".debug"))
		profile, _ := testkit.Record(t, "-F", frequency, "--debug-dir", directory, "--", glibc.build(t, "linked.c", library), "near")
		recording{Folded: profile.Without(outsideWork)}.requireChain(t, acrossFiles).requireSeen(t, "leaf")
	})
	t.Run("lost", func(t *testing.T) {
		library := build(t)
		testkit.Run(t, "strip", library)
		record(t, glibc.build(t, "linked.c", library), "near").Matching(";leaf").
			RequireShare(t, 1, `^program;\[incomplete: no unwind info\];calls_back;leaf`)
	})
}

func TestUnusualEHFrame(t *testing.T) {
	t.Parallel()
	t.Run("a terminator in the middle", func(t *testing.T) {
		terminator := testkit.TempFile(t, "zero.s", `.section .eh_frame, "a"; .long 0; .section .note.GNU-stack, "", @progbits`)
		requireAcrossFiles(t, glibc.build(t, "linked.c", buildOpaque(t, "", terminator)))
	})
	t.Run("no index", func(t *testing.T) {
		requireAcrossFiles(t, glibc.build(t, "linked.c", buildOpaque(t, "", "-Wl,--no-eh-frame-hdr")))
	})
	t.Run("before its index as in BOLT", func(t *testing.T) {
		script := testkit.TempFile(t, "order.ld", `SECTIONS { .eh_frame : { *(.eh_frame) } .eh_frame_hdr : { *(.eh_frame_hdr) } } INSERT AFTER .text;`)
		library := buildOpaque(t, "", append(linkWith(t, "lld"), "-Wl,-T,"+script)...)
		program := glibc.build(t, "linked.c", library)
		testkit.Run(t, "llvm-objcopy-16", "--strip-sections", library)
		requireAcrossFiles(t, program)
	})
}

// rowsBefore returns the source of functions in which each byte has a row, and a frame size, of its own.
func rowsBefore(t *testing.T, functions, rows, firstSize int) string {
	var steps []byte
	for i := range rows - 1 {
		steps = binary.AppendUvarint(append(steps, 0x41, 0x0e), uint64(firstSize+8*i))
	}
	return fmt.Sprintf(`
	.text
filler:	.skip %[1]d * %[2]d, 0x50
	.section .eh_frame, "a"
cie:	.long 20, 0; .byte 1; .asciz "zR"; .byte 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0
	.set start, 0
	.rept %[1]d
	.long 2f - 1f
1:	.long . - cie, filler + start - ., %[2]d; .byte 0
	.incbin %[3]q
	.p2align 3, 0
2:	.set start, start + %[2]d
	.endr
`, functions, rows, testkit.TempFile(t, "steps", string(steps)))
}

func TestThreeMillionRows(t *testing.T) {
	t.Parallel()
	requireAcrossFiles(t, glibc.build(t, "linked.c", buildOpaque(t, rowsBefore(t, 10, 300_000, 16))))
}

// A table that all files shared would be full after the first few of these.
func TestManyDistinctFrameSizes(t *testing.T) {
	t.Parallel()
	const libraries, rows = 6, 10_000
	command := []string{glibc.build(t, "loader.c")}
	for i := range libraries {
		command = append(command, buildOpaque(t, rowsBefore(t, 1, rows, 16+8*rows*i)))
	}
	record(t, command...).Matching(";count").RequireShare(t, exactShare, `^program;`+glibc.toMain+`;load;calls_back;count\b`)
}
