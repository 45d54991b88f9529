package dump_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

type gdbFrame struct {
	PC, SP, Function, Kind string
	Line                   int
	Args, Locals           map[string]string
}

// askGDB takes "keep" or "drop" for the values that gdb reads from registers which a call has overwritten.
func askGDB(t *testing.T, leftovers string, args ...string) (threads map[int][]gdbFrame) {
	t.Helper()
	answer := filepath.Join(t.TempDir(), "answer.json")
	script := must(filepath.Abs("testdata/oracle.py"))
	cmd := testkit.Command(t, build(t, "gcc", "noxstate.c"), slices.Concat([]string{testkit.Need(t, "gdb"), "-batch", "-nx", "-iex", "set auto-load off"}, args, []string{"-x", script})...)
	cmd.Env = append(os.Environ(), "ORACLE="+answer, "LEFTOVERS="+leftovers, "LC_ALL=C.UTF-8")
	o := finish(t, cmd)
	text, err := os.ReadFile(answer)
	if err == nil {
		err = json.Unmarshal(text, &threads)
	}
	if err != nil {
		t.Fatalf("gdb: %v\n%s", err, o.stderr)
	}
	return threads
}

func TestFramesAndValuesEqualGDBs(t *testing.T) {
	for _, c := range []struct{ compiler, source, flags string }{
		{"gcc", "shop.c", "-O0"},
		{"gcc", "shop.c", "-O2"},
		{"gcc", "shop.c", "-O2 -gdwarf-4 -no-pie"},
		{"clang-16", "shop.c", "-O0"},
		{"clang-16", "shop.c", "-O2"},
		{"g++", "till.cc", "-std=c++17 -O0"},
		{"g++", "till.cc", "-std=c++17 -O2"},
		{"clang++-16", "till.cc", "-std=c++17 -O0 -fstandalone-debug"},
		{"clang++-16", "till.cc", "-std=c++17 -O2"},
		{"rustc", "mill.rs", "-Copt-level=0"},
		{"rustc", "mill.rs", "-Copt-level=2"},
	} {
		t.Run(c.compiler+" "+c.flags, func(t *testing.T) {
			t.Parallel()
			program := build(t, c.compiler, c.source, strings.Fields(c.flags)...)
			p, leftovers := startAsleep(t, program), "keep"
			if isLLVM := !strings.HasPrefix(c.compiler, "g"); isLLVM && strings.HasSuffix(c.flags, "2") {
				leftovers = "drop"
			}
			compareWithGDB(t, dump(t, "-p", p.pid, "--args", "--locals").Processes[0], askGDB(t, leftovers, "-p", p.pid))
		})
	}
}

// score counts the values that gdb shows, and those of them that we show too.
type score struct{ shown, equal int }

func compareWithGDB(t *testing.T, ours process, theirs map[int][]gdbFrame) {
	t.Helper()
	if len(ours.Threads) != len(theirs) {
		t.Fatalf("%d threads, gdb has %d", len(ours.Threads), len(theirs))
	}
	var arguments, locals score
	for _, th := range ours.Threads {
		// gdb infers frames for functions that have left the stack by a tail call, and for the calls inlined in them.
		var want []gdbFrame
		for _, f := range theirs[th.TID] {
			if want = append(want, f); f.Kind == "tail call" {
				want = slices.DeleteFunc(want, func(other gdbFrame) bool { return other.PC == f.PC })
			}
		}
		if !th.Complete || len(th.Frames) != len(want) {
			t.Fatalf("thread %d has %v %s, gdb has %v", th.TID, th.functions(), th.Incomplete, want)
		}
		for i, f := range th.Frames {
			w := want[i]
			if f.PC != w.PC || f.SP != w.SP || f.Line != w.Line && !f.Signal || f.Inlined != (w.Kind == "inlined") || f.Signal != (w.Kind == "signal") {
				t.Errorf("frame %d is %s at %s, sp %s, line %d; gdb has %+v", i, f.Function, f.PC, f.SP, f.Line, w)
			}
			// Elsewhere the two spell templates differently, or choose different aliases.
			if filepath.Base(f.File) == "shop.c" && f.Function != w.Function {
				t.Errorf("frame %d is %s, gdb has %s", i, f.Function, w.Function)
			}
			arguments.compare(t, f.Function, f.Args, w.Args)
			locals.compare(t, f.Function, f.Locals, w.Locals)
		}
	}
	t.Logf("equal to gdb's: %d of %d argument values, %d of %d local values", arguments.equal, arguments.shown, locals.equal, locals.shown)
	if arguments.shown < 3 || 100*arguments.equal < 95*arguments.shown || 100*locals.equal < 90*locals.shown {
		t.Error("too few values")
	}
}

func (c *score) compare(t *testing.T, function string, values []value, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, v := range values {
		flatten(v.Name, v, got)
	}
	for path, text := range want {
		c.shown++
		switch ours, known := got[path]; {
		case !known:
			t.Logf("%s: %s is not known; gdb has %s", function, path, text)
		case sameValue(ours, text):
			c.equal++
		default:
			t.Errorf("%s: %s is %s; gdb has %s", function, path, ours, text)
		}
	}
}

func flatten(path string, v value, into map[string]string) {
	if !strings.HasPrefix(v.Value, "<") {
		into[path] = v.Value
	}
	for i, member := range v.Members {
		switch v.Kind {
		case "reference":
			flatten(path, member, into)
			if strings.HasPrefix(v.Type, "&") { // to gdb, Rust's references are pointers
				into[path], _, _ = strings.Cut(strings.TrimPrefix(v.Value, "@"), ":")
			}
		case "array":
			flatten(fmt.Sprintf("%s[%d]", path, i), member, into)
		default:
			flatten(path+"."+member.Name, member, into)
		}
	}
}

// sameValue allows for gdb's longer floats, and for what only one side adds to an address.
func sameValue(ours, theirs string) bool {
	if strings.HasPrefix(ours, "0x") && (!strings.Contains(ours, `"`) || !strings.Contains(theirs, `"`)) {
		return strings.Fields(ours)[0] == strings.Fields(theirs)[0]
	}
	a, errA := strconv.ParseFloat(ours, 64)
	b, errB := strconv.ParseFloat(theirs, 64)
	if errA == nil && errB == nil && strings.ContainsAny(ours+theirs, ".e") {
		return a == b || float32(a) == float32(b) && !math.IsInf(float64(float32(a)), 0) && len(theirs) < 16
	}
	return ours == theirs
}
