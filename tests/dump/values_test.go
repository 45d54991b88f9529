package dump_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

var address = regexp.MustCompile(`0x[0-9a-f]{5,}`)

// requireText looks for each of the pieces, in which ADDRESS stands for any.
func requireText(t *testing.T, text string, pieces ...string) {
	t.Helper()
	text = address.ReplaceAllString(text, "ADDRESS")
	for _, piece := range pieces {
		if !strings.Contains(text, piece) {
			t.Errorf("no %s", piece)
		}
	}
	if t.Failed() {
		t.Fatalf("in\n%.6000s", text)
	}
}

func lineOf(source, text string) int {
	before, _, _ := strings.Cut(string(must(os.ReadFile("testdata/"+source))), text)
	return strings.Count(before, "\n") + 1
}

func TestValuesAreThoseThatTheProgramPassed(t *testing.T) {
	shop := []string{
		`bill (id=7, who=ADDRESS "bo", rate=0.5) at shop.c:`,
		`integers (c=120 'x', u=200 '\310', s=-300, yes=true, colour=BLUE, mode=(READ | APPEND), m=18446744073709551615, ` +
			`least=-9223372036854775808, huge=1267650600228229401496703205376)`,
		`floats (f=1.1, d=-2.5e-07, l=3.25, `,
		`pointers (heap=ADDRESS "tab\there \"é\"", null=0x0, bad=0x8 <bad pointer>, wide=ADDRESS L"wide", callback=ADDRESS <twice>, raw=ADDRESS)`,
		`aggregates (p={x = 1, y = -2}, o={id = 99, at = {x = 3, y = -4}, note = ADDRESS "fragile", weights = {0.25, 1e+100, -2}, code = "AB"}, ` +
			`b={low = 5, middle = -9, high = true}, `,
		`wrapped (outer=3, inner=-3)`, `forgotten (seven=7, big=1099511627776, label=ADDRESS "gone")`, `sum (format=ADDRESS "%d", count=1, ...)`,
		" calls=11\n", " mine=78\n", ` remembered=ADDRESS "on the heap"`, " limit=12\n", " grid={{1, 2}, {3, 4}}\n",
		` buffer="till"`, " sized={0, 10, 20}\n", " inner=103\n",
	}
	till := []string{
		`amount=5, item=@ADDRESS: {<shop::Base> = {serial = 11}, <shop::Shared> = {owners = 2}, `,
		`price = 2.5, name = ADDRESS "tea"}, coin=shop::Coin::Pound, moved=@ADDRESS: 9, label=@ADDRESS: "a label too long to be kept inline"`,
	}
	depot := []string{
		`port="dock", partly=`,
		`main.load (id=7, who="bo", rate=0.5, urgent=true)`,
		`main.stow (c={small = -1, large = 1099511627776}, pointer=ADDRESS, sizes={4, 5, 6}, then=ADDRESS <main.rest>)`,
	}
	for _, c := range []struct {
		compiler, source string
		flags, want      []string
	}{
		{"gcc", "shop.c", []string{"-O0"}, append([]string{"z=1 + 2i", " tally=41\n", "w={whole = 131073, halves = {1, 2}}"}, shop...)},
		{"gcc", "shop.c", []string{"-O2"}, append([]string{"first=<optimised out>"}, shop...)},
		{"gcc", "shop.c", []string{"-O2", "-gsplit-dwarf"}, shop},
		{"gcc", "shop.c", []string{"-O2", "-gsplit-dwarf", "-gdwarf-4"}, shop},
		{"gcc", "shop.c", []string{"-O2", "-flto"}, shop[:6]},
		{"clang-16", "shop.c", []string{"-O0", "-gdwarf-4"}, shop},
		{"g++", "till.cc", []string{"-std=c++17"}, till},
		{"g++", "till.cc", []string{"-std=c++17", "-fdebug-types-section"}, till},
		{"g++", "till.cc", []string{"-std=c++17", "-fdebug-types-section", "-gdwarf-4"}, till},
		{"rustc", "mill.rs", nil, []string{
			`mill::grind (turns=12, offset=-4, speed=0.75, fine=true, mark=109 'm')`,
			`mill::pour (name="stone", sizes={1, 2, 3}, sack=@ADDRESS: {weight = 50, full = true}, grain=mill::Grain::Rye)`,
			`mill::sift (some=Some(5), none=None, shape=Circle {radius = 1.5}, pair=(-1, 2), owned="flour", list={7, 8})`,
		}},
		{"go", "depot", nil, append([]string{"partly=<unavailable>"}, depot...)},
		{"go", "depot", []string{"-gcflags=-N -l"}, append([]string{"partly={8, 9}"}, depot...)},
	} {
		t.Run(c.compiler+" "+strings.Join(c.flags, " "), func(t *testing.T) {
			t.Parallel()
			p := startAsleep(t, build(t, c.compiler, c.source, c.flags...))
			requireText(t, dumpText(t, "-p", p.pid, "--args", "--locals"), c.want...)
		})
	}
}

func TestValuesInVectorRegisters(t *testing.T) {
	t.Parallel()
	program := build(t, "gcc", "spin.c", "-O2")
	want := []string{"turn (rate=0.125, share=2.5, lanes={1, 2, 3, 4}, ", "keep (kept=6.5, "}
	t.Run("running", func(t *testing.T) {
		requireText(t, dumpText(t, "-p", start(t, program).pid, "--args"), want...)
	})
	t.Run("under a signal handler", func(t *testing.T) {
		p := startAsleep(t, program, "interrupt")
		requireText(t, dumpText(t, "-p", p.pid, "--args"), append(want, "[signal handler called]")...)
		th := dump(t, "-p", p.pid).Processes[0].Threads[0]
		i := slices.Index(th.functions(), "turn")
		if f := th.Frames[i-1]; !f.Signal || f.Method != "signal context" || th.Frames[i].Registers["rax"] == "" {
			t.Errorf("the signal's frame is %+v, and the interrupted one %+v", f, th.Frames[i])
		}
	})
}

func TestWhatIsSaidOfFramesAndVariables(t *testing.T) {
	t.Parallel()
	program := build(t, "gcc", "shop.c", "-O0")
	p := startAsleep(t, program)
	th := dump(t, "-p", p.pid, "--args", "--locals").Processes[0].Threads[0]
	for _, c := range []struct {
		function string
		want     value
	}{
		{"bill", value{Name: "id", Type: "int", Kind: "integer", Size: 4, Role: "parameter", Line: lineOf("shop.c", "int bill")}},
		{"bill", value{Name: "who", Type: "const char *", Kind: "string", Size: 8, Role: "parameter"}},
		{"integers", value{Name: "m", Type: "money", Kind: "integer", Size: 8, Role: "parameter"}},
		{"integers", value{Name: "colour", Type: "enum colour", Kind: "enum", Size: 4, Role: "parameter"}},
		{"pointers", value{Name: "callback", Type: "int (*)(int)", Kind: "function pointer", Size: 8, Role: "parameter"}},
		{"aggregates", value{Name: "w", Type: "union word", Kind: "union", Size: 4, Role: "parameter"}},
		{"locals", value{Name: "limit", Type: "const int", Kind: "integer", Size: 4, Role: "variable", Const: true, Line: lineOf("shop.c", "limit = 12")}},
		{"locals", value{Name: "calls", Type: "int", Kind: "integer", Size: 4, Role: "variable", Static: true}},
		{"locals", value{Name: "tally", Type: "int", Kind: "integer", Size: 4, Role: "variable", Global: true}},
		{"locals", value{Name: "grid", Type: "int[2][2]", Kind: "array", Size: 16, Role: "variable"}},
	} {
		got, want := th.frame(t, c.function).variable(t, c.want.Name), c.want
		if got.Type != want.Type || got.Kind != want.Kind || got.Size != want.Size || got.Role != want.Role || got.State != "known" ||
			got.Const != want.Const || got.Static != want.Static || got.Global != want.Global || want.Line != 0 && got.Line != want.Line {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if bad := th.frame(t, "pointers").variable(t, "bad"); bad.State != "bad pointer" {
		t.Errorf("got %+v", bad)
	}
	if returns := th.frame(t, "floats").Returns; len(returns) != 1 || returns[0].Type != "double" || returns[0].Role != "return value" {
		t.Errorf("floats returns %+v", returns)
	}

	number := func(hex string) uint64 { return must(strconv.ParseUint(hex, 0, 64)) }
	bill, main := th.frame(t, "bill"), th.frame(t, "main")
	symbols, _ := testkit.Run(t, "nm", "-S", program)
	symbol := regexp.MustCompile(`(\w+) (\w+) T bill\n`).FindStringSubmatch(symbols)
	if bias := number(bill.PC) - number(bill.Offset); number(bill.FunctionStart) != bias+number("0x"+symbol[1]) ||
		number(bill.FunctionEnd)-number(bill.FunctionStart) != number("0x"+symbol[2]) || bill.Object != program {
		t.Errorf("bill is %+v; nm says %s", bill, symbol[0])
	}
	if bill.CFA != main.SP || number(bill.FP) != number(bill.CFA)-16 || number(main.PCFrom.Address) != number(bill.CFA)-8 ||
		bill.FunctionLine != lineOf("shop.c", "int bill") || bill.Column == 0 || bill.Method != "table" || bill.Thread != th.TID {
		t.Errorf("bill is %+v, and main %+v", bill, main)
	}
	for i, f := range th.Frames {
		if f.Top != (i == 0) || f.Bottom != (i == len(th.Frames)-1) || !f.Complete || (f.PCFrom.Register == "rip") != (i == 0) {
			t.Errorf("frame %d is %+v", i, f)
		}
	}
	requireText(t, dumpText(t, "-p", p.pid, "--args", "--locals", "-v"), "pc ADDRESS (in register rip)", "pc ADDRESS (at address ADDRESS)",
		"stepped by table, top frame", "bottom frame", "return value: double", "variable calls=11: int, integer, size 4, known, static, line ")
	if text := dumpText(t, "-p", p.pid); !regexp.MustCompile(`\n#\d+ +0x[0-9a-f]+  bill at shop\.c:\d+:\d+  shop\+0x[0-9a-f]+\n`).MatchString(text) {
		t.Errorf("no plain line for bill in\n%s", text)
	}
}
