package dump_test

import (
	"debug/elf"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/inspect"
)

// kernelCore crashes a shop. Small stacks keep the file small.
func kernelCore(t *testing.T, shop string) string {
	t.Helper()
	if pattern := string(must(os.ReadFile("/proc/sys/kernel/core_pattern"))); strings.ContainsAny(pattern, "|/@") {
		testkit.Skip(t, "the kernel sends cores elsewhere: %s", pattern)
	}
	cmd := testkit.Command(t, "sh", "-c", `ulimit -c unlimited; ulimit -s 128; exec "$0" crash`, shop)
	o := finish(t, cmd)
	cores := must(filepath.Glob(cmd.Dir + "/*"))
	if len(cores) != 1 {
		t.Fatalf("the crash left %v: %s", cores, o.stderr)
	}
	return cores[0]
}

func save(t *testing.T, path string, data []byte) string {
	t.Helper()
	_ = os.Remove(path) // one that is rewritten within a clock tick looks unchanged
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestGcoreGivesWhatTheLiveProcessDoes(t *testing.T) {
	t.Parallel()
	p := startAsleep(t, build(t, "gcc", "shop.c", "-O2"))
	live := dump(t, "-p", p.pid, "--args", "--locals").Processes[0]
	dead := dump(t, "--core", testkit.Gcore(t, p.pid), "--args", "--locals").Processes[0]
	if dead.PID != live.PID || dead.Name != "shop" || dead.Signal != nil || len(dead.Notes) > 0 || len(dead.Threads) != 3 {
		t.Fatalf("got %+v", dead)
	}
	for i, th := range dead.Threads {
		if want := live.Threads[i].Frames; !reflect.DeepEqual(th.Frames, want) {
			t.Errorf("the core has\n%+v\nwant\n%+v", th.Frames, want)
		}
	}
}

func TestKernelCore(t *testing.T) {
	t.Parallel()
	shop := build(t, "gcc", "shop.c", "-O2")
	core := kernelCore(t, shop)
	whole := dump(t, "--core", core, "--args", "--locals").Processes[0]
	if s := whole.Signal; s == nil || s.Name != "SIGSEGV" || s.Address != "0x10" || s.Thread != whole.PID {
		t.Fatalf("the signal is %+v", s)
	}
	t.Run("equals gdb", func(t *testing.T) { compareWithGDB(t, whole, askGDB(t, "keep", shop, core)) })
	t.Run("truncated", func(t *testing.T) { truncated(t, core, whole) })
	t.Run("corrupt", func(t *testing.T) { corrupt(t, core) })
	t.Run("corrupt DWARF", func(t *testing.T) { corruptDWARF(t, core, shop) })
	t.Run("moved", func(t *testing.T) { moved(t, core, shop) })
}

func truncated(t *testing.T, core string, whole process) {
	data := must(os.ReadFile(core))
	notes := must(elf.Open(core)).Progs[0]
	for _, size := range []int{0, 30, int(notes.Off) + 20, int(notes.Off+notes.Filesz) / 2, len(data) / 3, len(data) * 2 / 3, len(data) - 1} {
		o := attempt(t, "--json", "--args", "--core", save(t, filepath.Join(t.TempDir(), "core"), data[:size]))
		if size <= int(notes.Off)+20 {
			if o.status != 1 || !strings.Contains(o.stderr, "core") {
				t.Errorf("%d bytes: got %+v", size, o)
			}
			continue
		}
		got := o.decode(t).Processes[0]
		if o.status != 0 || !strings.Contains(o.stderr, "truncated") || len(got.Notes) == 0 || got.Threads[0].Frames[0].Function != "rest" {
			t.Errorf("%d bytes: status %d, %s, %v", size, o.status, o.stderr, got.Threads[0].functions())
		}
		for _, th := range got.Threads {
			want := whole.Threads[slices.IndexFunc(whole.Threads, func(other thread) bool { return other.TID == th.TID })].functions()
			if names := th.functions(); !slices.Equal(names, want[:len(names)]) || th.Complete != (len(names) == len(want)) {
				t.Errorf("%d bytes: got %v %s, want the start of %v", size, names, th.Incomplete, want)
			}
		}
	}
}

// scramble changes a few bytes within a range of a copy.
func scramble(random *rand.Rand, data []byte, start, size uint64) []byte {
	data = slices.Clone(data)
	for range 1 + random.IntN(16) {
		data[start+random.Uint64N(size)] = []byte{0, 0xff, byte(random.Uint32())}[random.IntN(3)]
	}
	return data
}

func corrupt(t *testing.T, core string) {
	data, path := must(os.ReadFile(core)), filepath.Join(t.TempDir(), "core")
	notes := must(elf.Open(core)).Progs[0]
	random, inspector, read := rand.New(rand.NewPCG(1, 2)), inspect.New(inspect.Options{Arguments: true, Locals: true}), 0
	defer inspector.Close()
	const rounds = 20
	for range rounds {
		if p, err := inspector.Core(save(t, path, scramble(random, data, 0, notes.Off+notes.Filesz)), inspect.CoreOptions{}); err == nil && len(p.Threads) > 0 {
			read++
		}
	}
	if read < rounds/2 {
		t.Errorf("only %d of %d gave any thread", read, rounds)
	}
	clear(data[notes.Off+notes.Filesz/2:][:notes.Filesz/2])
	o := attempt(t, "--core", save(t, path, data))
	requireText(t, o.stdout+o.stderr, " bill at shop.c", "corrupt")
}

func corruptDWARF(t *testing.T, core, shop string) {
	data, path, file := must(os.ReadFile(shop)), filepath.Join(t.TempDir(), "shop"), must(elf.Open(shop))
	random, inspector := rand.New(rand.NewPCG(3, 4)), inspect.New(inspect.Options{Arguments: true, Locals: true})
	defer inspector.Close()
	for i := range 200 {
		section := file.Section([]string{".debug_info", ".debug_info", ".debug_abbrev", ".debug_loclists"}[i%4])
		p, err := inspector.Core(core, inspect.CoreOptions{Executable: save(t, path, scramble(random, data, section.Offset, section.Size))})
		if err != nil || p.Threads[0].Incomplete != "" {
			t.Fatalf("round %d: bad debug information cost the stack: %v", i, err)
		}
	}
}

func moved(t *testing.T, core, shop string) {
	root := t.TempDir()
	elsewhere := filepath.Join(root, shop)
	testkit.Run(t, "install", "-D", shop, elsewhere)
	testkit.Run(t, "rm", shop)
	requireText(t, attempt(t, "--core", core).stderr, shop, "is missing", "--exe")
	requireText(t, dumpText(t, "--core", core, "--args", "--exe", elsewhere), `bill (id=7, who=ADDRESS "bo"`)
	requireText(t, dumpText(t, "--core", core, "--args", "--sysroot", root), `bill (id=7, who=ADDRESS "bo"`, "_start")
	o := attempt(t, "--core", core, "--exe", build(t, "gcc", "shop.c", "-O1"))
	if requireText(t, o.stderr, "build id mismatch"); strings.Contains(o.stdout, "shop.c") || !strings.Contains(o.stdout, "[incomplete: ") {
		t.Errorf("the wrong program was used:\n%s", o.stdout)
	}
}
