// Package code records small programs whose chain of calls is known, one for each kind of code that is hard to walk.
package code

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	exactShare = 0.97
	frequency  = "3999"

	// These stand for a library's own functions, and match no marker.
	anyFrames = `(;[^;\[]+)*`
	oneFrame  = `[^;\[]+`

	outsideWork = `^[^;]+;(_start;_dl_start|_dl_start_user|_dlstart)\b|;exit(;|$)|(do_exit|execve|exec_binprm)_\[k\]`
)

// libc is a C library, with the patterns of its frames. Only some of them have names without debug files.
type libc struct {
	name     string
	compiler []string
	// toMain, toThread and toClone are the first frames of a process, a pthread and a child of clone.
	toMain, toThread, toClone string
	trampoline                string
}

const (
	inGlibc = `libc\.so\.6\+0x[0-9a-f]+`
	inMusl  = `[a-z0-9_.-]+\+0x[0-9a-f]+`
)

var (
	glibc = libc{
		"glibc", []string{"gcc"}, `_start;__libc_start_main\w*;(__libc_start_call_main|` + inGlibc + `);main`,
		`(_*clone3?|` + inGlibc + `);(start_thread|` + inGlibc + `)`, `_*clone`, `(__restore_rt|` + inGlibc + `)`,
	}
	staticGlibc = libc{"static glibc", []string{"gcc", "-static"}, glibc.toMain, glibc.toThread, glibc.toClone, `__restore_rt`}
	musl        = libc{"musl", []string{"musl-gcc"}, `_start;` + inMusl + `;main`, inMusl + `;` + inMusl, inMusl, inMusl}
	staticMusl  = libc{
		"static musl", []string{"musl-gcc", "-static"}, `_start;libc_start_main_stage2;main`, `__clone;start`, `__clone`, `__restore_rt`,
	}
)

// build compiles a program against the library. Arguments that end in ".c" or ".S" are in testdata.
func (l libc) build(t *testing.T, args ...string) string {
	t.Helper()
	all := append([]string{"-O2"}, l.compiler[1:]...)
	for _, arg := range args {
		if extension := filepath.Ext(arg); !filepath.IsAbs(arg) && (extension == ".c" || extension == ".S") {
			arg = filepath.Join("testdata", arg)
		}
		all = append(all, arg)
	}
	return testkit.Build(t, "program", l.compiler[0], all...)
}

func forEach(t *testing.T, libraries []libc, test func(*testing.T, libc)) {
	t.Parallel()
	for _, l := range libraries {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
}

// within returns the pattern of a chain in which any frame can be the leaf.
func within(frames ...string) string {
	return "(;" + strings.Join(frames, "(;") + strings.Repeat(")?", len(frames))
}

// recording is the samples of a program's work, without those of its start and its end.
type recording struct {
	testkit.Folded
	summary string
}

func record(t *testing.T, command ...string) recording {
	t.Helper()
	profile, summary := testkit.Record(t, append([]string{"-F", frequency, "--"}, command...)...)
	return recording{profile.Without(outsideWork), summary}
}

// requireChain wants the whole user stack to match.
func (r recording) requireChain(t *testing.T, chain string) recording {
	t.Helper()
	r.RequireShare(t, exactShare, `^[^;]+;`+chain+`(;[^;]+_\[k\])*$`)
	return r
}

// requireSeen keeps a chain whose last frames are optional from passing without them.
func (r recording) requireSeen(t *testing.T, frames string) recording {
	t.Helper()
	if r.Matching(`;`+frames+`(;|$)`).Total() == 0 {
		t.Errorf("no sample has %s:\n%s", frames, r.Folded)
	}
	return r
}

// requireWalkedInKernel is for code whose tables are loaded before the command starts.
func (r recording) requireWalkedInKernel(t *testing.T) {
	t.Helper()
	found := regexp.MustCompile(`([\d.]+)% finished in user space`).FindStringSubmatch(r.summary)
	if found == nil {
		t.Fatalf("no share in the summary: %s", r.summary)
	}
	if share, _ := strconv.ParseFloat(found[1], 64); share > 10 {
		t.Errorf("the kernel handed too much over: %s", r.summary)
	}
}

func writeFile(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
