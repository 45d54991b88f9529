// Package names tests the names that "record" and "report" give to frames.
package names

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	// stripLibrary leaves the library's debug file in "kept", where nothing looks.
	stripLibrary = `gcc -O2 -g -fno-toplevel-reorder -fPIC -shared $src/library.c -o libhot.so
		gcc -O2 $src/caller.c -L. -lhot -Wl,-rpath,$PWD -o caller
		mkdir kept; objcopy --only-keep-debug libhot.so kept/libhot.so.debug; strip libhot.so
		`
	// publish lays the debug file out as a debuginfod server would serve it.
	publish = `install -D kept/libhot.so.debug buildid/$(readelf -n libhot.so | sed -n 's/.*Build ID: //p')/debuginfo`
	named   = `^caller;_start;__libc_start_main;[^;]+;main;exported;hidden;spin`
	unnamed = `;main;exported;libhot\.so\+0x[0-9a-f]+(;|$)`
)

// in runs a script in a directory. $src is where the sources are.
func in(t *testing.T, directory, script string) {
	testkit.Run(t, "sh", "-ec", `src=$PWD/testdata; cd "$0"; `+script, directory)
}

// build runs a script in a new directory, which it returns.
func build(t *testing.T, script string) string {
	directory := t.TempDir()
	in(t, directory, script)
	return directory
}

func useServer(t *testing.T, urls string) {
	t.Setenv("DEBUGINFOD_URLS", urls)
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
}

// record returns the samples below main, which leaves out the loader's.
func record(t *testing.T, command ...string) testkit.Folded {
	profile, _ := testkit.Record(t, append([]string{"-F", "999", "--"}, command...)...)
	return profile.Matching(`;(\w+::)?main;`)
}

func TestCPlusPlus(t *testing.T) {
	for name, script := range map[string]string{
		"clang and lld": "clang++-16 -O2 -g -fuse-ld=lld $src/shop.cc -o shop",
		"split DWARF":   "g++ -O2 -g -gsplit-dwarf $src/shop.cc -o shop",
		"dwz":           "g++ -O2 -g $src/shop.cc -o shop; cp shop twin; dwz -m common -r shop twin; objcopy --compress-debug-sections shop",
		"debug link":    "g++ -O2 -g $src/shop.cc -o shop; mkdir .debug; objcopy --only-keep-debug shop .debug/shop; objcopy -S --add-gnu-debuglink=.debug/shop shop",
	} {
		t.Run(name, func(t *testing.T) {
			record(t, filepath.Join(build(t, script), "shop")).RequireShare(t, 0.97, `^shop;_start;__libc_start_main;[^;]+;main;shop::Till<int>::add;shop::count(;|$)`)
		})
	}
}

func TestRustV0(t *testing.T) {
	mill := filepath.Join(build(t, "rustc -O -C symbol-mangling-version=v0 $src/mill.rs"), "mill")
	profile := record(t, mill)
	profile.RequireShare(t, 0.97, `;mill::main;mill::grind(;|$)`)
	if mangled := profile.Matching(`;_R|;_Z|::h[0-9a-f]{16}`); len(mangled) > 0 {
		t.Errorf("names are left mangled:\n%s", mangled)
	}
}

func TestStrippedLibrary(t *testing.T) {
	const link = "mv kept/libhot.so.debug .; objcopy --add-gnu-debuglink=libhot.so.debug libhot.so; "
	for name, c := range map[string]struct{ script, want string }{
		"debug link":     {link, named},
		"wrong checksum": {link + "echo >> libhot.so.debug", unnamed},
		"MiniDebugInfo": {"objcopy -S --keep-symbol=hidden kept/libhot.so.debug mini; xz mini; objcopy --add-section .gnu_debugdata=mini.xz libhot.so",
			`;main;exported;hidden(;|$)`},
	} {
		t.Run(name, func(t *testing.T) {
			record(t, filepath.Join(build(t, stripLibrary+c.script), "caller")).RequireShare(t, 0.97, c.want)
		})
	}
}

func TestStub(t *testing.T) {
	directory := build(t, "gcc -O2 -fcf-protection=none -Wl,-z,lazy $src/stub.c -o stub")
	record(t, filepath.Join(directory, "stub")).RequireShare(t, 0.97, `^stub;_start;.*;main;getppid@plt(;|$)`)
}

func TestKernel(t *testing.T) {
	profile, _ := testkit.Record(t, "-F", "999", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100")
	profile.RequireShare(t, 0.8, `;read;entry_SYSCALL_64\w*_\[k\];do_syscall_64_\[k\];.*vfs_read_\[k\]`)
}

func TestReportNamesFramesLater(t *testing.T) {
	testkit.NeedRoot(t)
	directory := build(t, stripLibrary)
	saved, folded := filepath.Join(directory, "saved.pb.gz"), filepath.Join(directory, "out.folded")
	testkit.Run(t, testkit.Stackweave(t), "record", "-F", "999", "-o", saved, "-o", folded, "--", filepath.Join(directory, "caller"))
	testkit.ReadFolded(t, folded).Matching(";main;").RequireShare(t, 0.97, unnamed)
	report := func(want string, flags ...string) {
		t.Helper()
		testkit.Run(t, testkit.Stackweave(t), append([]string{"report", saved, "-o", folded}, flags...)...)
		testkit.ReadFolded(t, folded).Matching(";main;").RequireShare(t, 0.97, want)
	}
	report(unnamed)
	report(named, "--debug-dir", filepath.Join(directory, "kept"))

	// The server lacks the file at first, and that is not held against it.
	server := httptest.NewServer(http.FileServer(http.Dir(directory)))
	defer server.Close()
	useServer(t, server.URL)
	report(unnamed)
	in(t, directory, publish)
	report(named)
	t.Setenv("DEBUGINFOD_URLS", "")

	in(t, directory, "mv kept .debug")
	report(unnamed, "--symbolize=false")
	report(named)
	in(t, directory, "rm libhot.so caller")
	report(named)
}

func TestDebuginfod(t *testing.T) {
	directory := build(t, stripLibrary+publish)
	for name, c := range map[string]struct {
		handler http.Handler
		want    string
	}{
		"answers": {http.FileServer(http.Dir(directory)), named},
		"silent":  {http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), unnamed},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.handler)
			defer server.Close()
			useServer(t, server.URL)
			record(t, filepath.Join(directory, "caller")).RequireShare(t, 0.97, c.want)
		})
	}
}

func TestRealDebuginfodBesideADeadOne(t *testing.T) {
	if !testkit.ConfinedWithLoopback(t) {
		return
	}
	directory := build(t, stripLibrary)
	useServer(t, "http://127.0.0.1:1 "+testkit.Debuginfod(t, filepath.Join(directory, "kept"), 1))
	record(t, filepath.Join(directory, "caller")).RequireShare(t, 0.97, named)
}

// The debug file is only in the process's own mount namespace, which is gone when the names are needed.
func TestDebugFileInAContainer(t *testing.T) {
	directory := build(t, stripLibrary+"objcopy --add-gnu-debuglink=kept/libhot.so.debug libhot.so; mkdir .debug")
	script := fmt.Sprintf("cd %s; mount -n --bind kept .debug; exec ./caller", directory)
	record(t, "unshare", "-m", "sh", "-ec", script).RequireShare(t, 0.97, named)
}
