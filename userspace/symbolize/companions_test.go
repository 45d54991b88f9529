package symbolize

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/userspace/stack"
)

// separate splits "full" into a stripped "shop" and its debug file "shop.debug". It sets $id to the build id, as a path
// below .build-id, and defines place, which moves a file into a directory that need not exist.
const separate = `objcopy --only-keep-debug full shop.debug; strip -o shop full
	id=$(readelf -n shop | sed -n 's/.*Build ID: \(..\)/\1\//p')
	place() { install -D $1 $2; rm $1; }
`

func TestFindingDebugFiles(t *testing.T) {
	built := workshop(t, "g++ -O2 -g -c shop.cc tax.cc; g++ shop.o tax.o -o full; g++ tax.o shop.o -o other; g++ shop.o tax.o -Wl,--build-id=none -o anonymous")
	const linkIt = "objcopy --add-gnu-debuglink=shop.debug shop; "
	for name, c := range map[string]struct {
		script string
		found  bool
	}{
		"nowhere":                {separate + "rm shop.debug", false},
		"by build id":            {separate + "place shop.debug debug/.build-id/$id.debug", true},
		"in the process's root":  {separate + "place shop.debug root/usr/lib/debug/.build-id/$id.debug", true},
		"another's, by build id": {separate + "rm shop.debug; install -D other debug/.build-id/$id.debug", false},
		"a FIFO":                 {separate + linkIt + "rm shop.debug; mkfifo shop.debug", false},
		"by link":                {separate + linkIt, true},
		"by link, no build id":   {"cp anonymous full; " + separate + linkIt + "mkdir -p debug$PWD; mv shop.debug debug$PWD", true},
		"link with its own name": {separate + "mkdir .debug; mv shop.debug .debug/shop; objcopy --add-gnu-debuglink=.debug/shop shop", true},
		"beside it, no link":     {separate + "true", true},
		"in a chosen directory":  {separate + "place shop.debug debug/shop", true},
		"wrong checksum":         {separate + linkIt + "echo >> shop.debug", false},
		"zlib":                   {"objcopy --compress-debug-sections=zlib full shop", true},
		"zlib, GNU style":        {"objcopy --compress-debug-sections=zlib-gnu full shop", true},
		"zstd":                   {"objcopy --compress-debug-sections=zstd full shop", true},
		"dwz":                    {"cp full shop; dwz -m common -r shop other", true},
		"dwz, DWARF 5 style":     {"cp full shop; dwz -5 -m common shop other", true},
		"dwz, as Debian ships it": {"dwz -m common -M /usr/lib/debug/.dwz/x/common full other; " + separate +
			"install -D common root/usr/lib/debug/.dwz/x/common; place shop.debug root/usr/lib/debug/.build-id/$id.debug", true},
		"moved by prelink": {"g++ shop.o tax.o -no-pie -Wl,--build-id=0x12345678 -o full; " + separate +
			"place shop.debug debug/.build-id/$id.debug; g++ shop.o tax.o -s -no-pie -Wl,--build-id=0x12345678,-Ttext-segment=0x7000000 -o shop", true},
	} {
		t.Run(name, func(t *testing.T) {
			directory := t.TempDir()
			in(t, directory, "cp "+built+"/* .; "+c.script)
			file := open(t, filepath.Join(directory, "shop"), Options{
				DebugDirs: []string{filepath.Join(directory, "debug")},
				Open:      func(path string) (*os.File, error) { return os.OpenInRoot(filepath.Join(directory, "root"), "."+path) },
			})
			if c.found {
				requireMarks(t, file, "shop.cc")
			} else if file.DebugFile() != nil {
				t.Error("a debug file was accepted")
			}
		})
	}
}

func TestAgain(t *testing.T) {
	directory := workshop(t, buildFull+"; "+separate+"place shop.debug debug/.build-id/$id.debug")
	unnamed := locateAddress(open(t, filepath.Join(directory, "shop"), Options{}), symbolsOf(filepath.Join(directory, "full"))["hidden"].Value)
	marker := stack.NewMarker("elided")
	again := func(options Options) (int, []*stack.Location) {
		profile := &stack.Profile{Samples: []stack.Sample{{Stack: []*stack.Location{unnamed, marker, unnamed}}}}
		return Again(profile, options), profile.Samples[0].Stack
	}
	in(t, directory, "gcc -O1 -g -fPIC -shared library.c -o shop")
	if improved, got := again(Options{}); improved != 0 || got[0] != unnamed {
		t.Errorf("a rebuilt binary gave the name %s", chain(got[0]))
	}
	improved, got := again(Options{DebugDirs: []string{filepath.Join(directory, "debug")}})
	if improved != 1 || chain(got[0]) != "hidden" || got[0].Lines[0].Line == 0 || got[1] != marker || got[2] != got[0] || len(unnamed.Lines) > 0 {
		t.Errorf("%d locations improved, the first to %+v", improved, got[0])
	}
}

// Other profilers save the addresses at which the code ran.
func TestAgainWithRunTimeAddresses(t *testing.T) {
	const loadedAt = 0x7f0000000000
	path := filepath.Join(workshop(t, buildFull), "full")
	object, hidden := *open(t, path, Options{}).segments[0], symbolsOf(path)["hidden"].Value+loadedAt
	object.Start, object.Limit = object.Start+loadedAt, object.Limit+loadedAt
	profile := &stack.Profile{Samples: []stack.Sample{{Stack: []*stack.Location{{Object: &object, Address: hidden + 1}}}}}
	Again(profile, Options{})
	if got := profile.Samples[0].Stack[0]; chain(got) != "hidden" || got.Address != hidden+1 || got.FunctionStart != hidden {
		t.Errorf("got %+v", got)
	}
}
