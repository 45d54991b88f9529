package excerpt

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/stack"
)

// standInsAt returns the stand-ins of some offsets, and those with their names.
func standInsAt(t *testing.T, file *object.File, offsets []uint64) (standIns, named []*stack.Location) {
	t.Helper()
	store := storeIn(t.TempDir(), 1<<30)
	store.Add(someID, file, always)
	namer := &Namer{Open: store.Open}
	standIns = deferredAt(file, offsets)
	namer.StandIn(standIns)
	named = slices.Clone(standIns)
	if notes := namer.Name(named); notes != nil || !standIns[0].Object.StandIns {
		t.Fatal("there are no stand-ins", notes)
	}
	return standIns, named
}

func namesOf(location *stack.Location) (names string) {
	for i := range location.Depth() {
		names += location.Name(i) + ";"
	}
	return names
}

func TestAStandInHasTheNamesOfItsAddresses(t *testing.T) {
	t.Parallel()
	for name, path := range binaries(t) {
		t.Run(name, func(t *testing.T) {
			file := open(t, path)
			offsets := someOffsets(file, 50_000)
			standIns, named := standInsAt(t, file, offsets)
			addresses, names := map[uint64]bool{}, map[string]bool{}
			for i, want := range file.Symbols.LocateAll(offsets) {
				if namesOf(named[i]) != namesOf(want) || slices.ContainsFunc(named[i].Lines, func(l stack.Line) bool { return l.Line != 0 }) {
					t.Fatalf("%#x stands for %#x, and is %+v, want %+v without lines", standIns[i].Address, want.Address, named[i], want)
				}
				// Stubs stand for themselves.
				if text := file.ELF.Section(".text"); want.Address-text.Addr < text.Size {
					addresses[standIns[i].Address], names[fmt.Sprint(want.FunctionStart, namesOf(want))] = true, true
				}
			}
			if len(addresses) > len(names)*21/20 {
				t.Errorf("%d stand-ins have %d functions between them", len(addresses), len(names))
			}
		})
	}
}

// The code of each function lies in several pieces, between the calls that are inlined into it.
const inlining = `#define INLINE static inline __attribute__((always_inline))
volatile int sink;
INLINE void leaf(void) { sink++; }
INLINE void other(void) { sink--; }
INLINE void middle(void) { sink = 1; leaf(); sink = 2; other(); sink = 3; leaf(); sink = 4; }
void first(void) { sink = 5; middle(); sink = 6; leaf(); sink = 7; middle(); sink = 8; }
void second(void) { sink = 9; middle(); sink = 10; }`

func TestAddressesShareAStandInIfAddr2lineNamesThemAlike(t *testing.T) {
	t.Parallel()
	source := testkit.TempFile(t, "inlining.c", inlining)
	for _, compiler := range [][]string{{"gcc", "-g"}, {"gcc", "-gdwarf-4", "-flto"}, {"clang-16", "-gdwarf-4"}} {
		path := testkit.Build(t, "inlining.so", compiler[0], append(compiler[1:], "-O1", "-shared", "-nostdlib", "-fPIC", source)...)
		file, arguments := open(t, path), []string{"-afip", "-e", path}
		var offsets []uint64
		text := file.ELF.Section(".text")
		for i := range text.Size {
			offsets, arguments = append(offsets, text.Offset+i), append(arguments, fmt.Sprintf("%#x", text.Addr+i))
		}
		standIns, _ := standInsAt(t, file, offsets)
		output, _ := testkit.Run(t, "addr2line", arguments...)
		firstWith := map[string]uint64{}
		for i, answer := range strings.Split("\n"+output, "\n0x")[1:] {
			var chain string
			for words := strings.Fields(answer); slices.Contains(words, "at"); words = words[slices.Index(words, "at")+1:] {
				chain += words[slices.Index(words, "at")-1] + ";"
			}
			if _, known := firstWith[chain]; !known {
				firstWith[chain] = text.Addr + uint64(i)
			}
			// addr2line gives the padding after a function that function's name.
			if got := standIns[i].Address; got != firstWith[chain] && file.Symbols.Locate(offsets[i]).FunctionEnd != 0 {
				t.Errorf("%s: %#x in %s has the stand-in %#x, want %#x", compiler, text.Addr+uint64(i), chain, got, firstWith[chain])
			}
		}
		if len(firstWith) != 9 {
			t.Errorf("%s: the chains are %v", compiler, firstWith)
		}
	}
}

func FuzzStandIns(f *testing.F) {
	f.Add([]byte{16, 1, 8, 0, 8, 17, 8, 0}, uint64(33))
	f.Fuzz(func(t *testing.T, data []byte, address uint64) {
		if found, err := standIns(data).of([]uint64{address / 2, address}); err == nil && (len(found) != 2 || found[1] > address) {
			t.Errorf("%#x has the stand-ins %#x", address, found)
		}
	})
}
