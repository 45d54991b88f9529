package symbolize

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	buildLibrary = "gcc -O2 -fno-toplevel-reorder -fPIC -shared library.c -o full.so "
	useLLD       = "-fuse-ld=lld -B/usr/lib/llvm-16/bin"
)

func TestDemangle(t *testing.T) {
	for mangled, want := range map[string]string{
		"burn":                                             "burn",
		"burn.constprop.0.isra.0":                          "burn",
		"burn.cold":                                        "burn",
		"main._omp_fn.0":                                   "main._omp_fn.0",
		"strings.partition":                                "strings.partition",
		"memcpy@@GLIBC_2.14":                               "memcpy",
		"_ZN4shop4TillIiE3addEi":                           "shop::Till<int>::add",
		"_Z3maxIlET_S0_S0_.part.0":                         "max<long>",
		"_ZN4shop5labelB5cxx11El":                          "shop::label",
		"_ZNK4shop4TillIiEclEv":                            "shop::Till<int>::operator()",
		"_ZZ4workiENKUlvE_clEv":                            "work()::{lambda()#1}::operator()",
		"_ZThn8_N4shop4Till3addEi":                         "non-virtual thunk to shop::Till::add",
		"_ZN4mill5grind17h0123456789abcdefE.llvm.123":      "mill::grind",
		"_ZN4mill7__begin17h0123456789abcdefE":             "mill::__begin",
		"_ZN4mill18_$LT$a..$u3bb$$GT$17h0123456789abcdefE": "mill::<a::λ>",
		"_RNvCs1234_4mill5grind":                           "mill::grind",
		"_RINvCs1234_4mill5grindmEB2_":                     "mill::grind::<u32>",
		"_Znonsense":                                       "_Znonsense",
	} {
		if got := Demangle(mangled); got != want {
			t.Errorf("Demangle(%q) = %q, want %q", mangled, got, want)
		}
	}
}

func TestDemangleBoundsANameThatDoubles(t *testing.T) {
	name := "_Z1fI1AIiiE"
	for i := range 200 {
		earlier := "S" + strings.ToUpper(strconv.FormatInt(int64(i+1), 36)) + "_"
		name += "S0_I" + earlier + earlier + "E"
	}
	if got := Demangle(name + "Evv"); !strings.HasPrefix(got, "f<A<int, int>, A<A<int, int>") || len(got) > 1<<maxDemangledBits {
		t.Errorf("got %d bytes: %.60s", len(got), got)
	}
}

func TestAliasesInLibc(t *testing.T) {
	file := open(t, libraryWithDebugFile(t, "libc.so.6"), Options{})
	file.DebugFile()
	symbols := symbolsOf(file.companions.debug.file.path)
	for alias, want := range map[string]string{"__libc_malloc": "malloc", "__libc_free": "free", "__libc_start_main_impl": "__libc_start_main",
		"__clone3": "clone3", "__libc_read": "read", "_IO_puts": "puts", "___pthread_mutex_lock": "pthread_mutex_lock", "__GI_raise": "raise"} {
		if got, _, _ := strings.Cut(chain(locateAddress(file, symbols[alias].Value)), ";"); got != want {
			t.Errorf("%s is named %s, want %s", alias, got, want)
		}
	}
	// A few addresses cost a few units, and what stays is small.
	if file.LocateAll([]uint64{file.segments[0].Offset + 0x10000}); file.Memory() > 4<<20 {
		t.Errorf("libc holds %d bytes", file.Memory())
	}
	if file.Release(); file.Memory() != 0 {
		t.Errorf("%d bytes are left after Release", file.Memory())
	}
}

func TestLoaderEntry(t *testing.T) {
	file := open(t, libraryWithDebugFile(t, "ld-linux-x86-64.so.2"), Options{})
	file.DebugFile()
	symbols := symbolsOf(file.companions.debug.file.path)
	for _, name := range []string{"_start", "_dl_start_user"} {
		if got := chain(locateAddress(file, symbols[name].Value+7)); got != name {
			t.Errorf("%s+7 is named %s", name, got)
		}
	}
}

func TestNoNeighboursName(t *testing.T) {
	for _, link := range []string{"-Wl,--hash-style=gnu", useLLD + " -Wl,--hash-style=sysv"} {
		directory := workshop(t, buildLibrary+link+`; strip -o stripped.so full.so; llvm-objcopy-16 --strip-sections full.so bare.so
			nm -D full.so --format=just-symbols | sort > dynamic; nm full.so --format=just-symbols | sort | comm -13 dynamic - > keep
			objcopy -S --keep-symbols=keep --only-keep-debug full.so mini; xz --block-size=1000 mini
			objcopy --add-section .gnu_debugdata=mini.xz stripped.so mini.so`)
		symbols := symbolsOf(filepath.Join(directory, "full.so"))
		for _, name := range []string{"full.so", "stripped.so", "bare.so", "mini.so"} {
			file := open(t, filepath.Join(directory, name), Options{})
			expect := func(symbol string, past uint64, want string) {
				t.Helper()
				if got := chain(locateAddress(file, symbols[symbol].Value+past)); got != want {
					t.Errorf("%s, %s: %s+%d is named %s, want %s", link, name, symbol, past, got, want)
				}
			}
			unnamed := func(symbol string, past uint64) string {
				return fmt.Sprintf("%s+%#x", name, symbols[symbol].Value+past)
			}
			expect("exported", 3, "exported")
			expect("__internal_name", 1, "nice_name")
			expect("sizeless", 2, "sizeless")
			expect("sizeless", 4, unnamed("sizeless", 3))
			expect("inner", 1, "sized")
			if name == "full.so" || name == "mini.so" {
				expect("hidden", 5, "hidden")
			} else {
				expect("hidden", 5, unnamed("hidden", 0))
			}
			if name == "full.so" {
				expect("bare", 2, "bare")
			} else {
				expect("bare", 2, unnamed("bare", 2))
			}
		}
	}
}

func TestStubsAgreeWithObjdump(t *testing.T) {
	label := regexp.MustCompile(`(?m)^([0-9a-f]+) <(\w+)(?:@plt|\$plt|\$pltgot)>:`)
	for _, link := range []string{"", "-Wl,-z,ibtplt -fcf-protection", "-fuse-ld=gold", useLLD, "-fuse-ld=mold"} {
		directory := workshop(t, buildLibrary+link+"; strip -o stripped.so full.so")
		listing, _ := testkit.Run(t, "objdump", "-d", filepath.Join(directory, "full.so"))
		file, stubs := open(t, filepath.Join(directory, "stripped.so"), Options{}), label.FindAllStringSubmatch(listing, -1)
		if len(stubs) < 2 {
			t.Fatalf("%s: objdump shows %d stubs", link, len(stubs))
		}
		for _, stub := range stubs {
			for _, past := range []uint64{0, 5} {
				if got := chain(locateAddress(file, must(strconv.ParseUint(stub[1], 16, 64))+past)); got != stub[2]+"@plt" {
					t.Errorf("%s: %s@plt+%d is named %s", link, stub[2], past, got)
				}
			}
		}
	}
}

func TestStubOfAnIndirectFunction(t *testing.T) {
	file := open(t, filepath.Join(workshop(t, "echo 'int main(){}' | gcc -xc -static -o static -"), "static"), Options{})
	plt, names := file.binary.Section(".plt"), map[string]bool{}
	for at := range plt.Size {
		names[chain(locateAddress(file, plt.Addr+at))] = true
	}
	for name := range names {
		if !strings.HasSuffix(name, "@plt") || !names["strlen@plt"] {
			t.Fatalf("the stubs are named %v", names)
		}
	}
}
