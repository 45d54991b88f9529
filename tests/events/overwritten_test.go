package events

import (
	"path/filepath"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// The second program runs through long instructions where the first had its allocator, and checks their result.
const (
	firstProgram = `#include <stdlib.h>
#include <unistd.h>
void *volatile kept;
int main(void) { usleep(300000); for (int i = 0; i < 100; i++) kept = malloc(1 << 20); }`
	secondProgram = `#include <stdio.h>
int main(void) {
	long sum;
	__asm__("xor %%eax, %%eax; .rept 30000; movabs $0x100000001, %%rdx; add %%rdx, %%rax; .endr" : "=a"(sum) :: "rdx");
	return sum != 30000 * 0x100000001;
}`
)

func TestProbedFileThatIsOverwritten(t *testing.T) {
	build := func(name, text string) string {
		return testkit.Build(t, name, "gcc", "-O2", "-static", testkit.TempFile(t, name+".c", text))
	}
	first, second, path := build("first", firstProgram), build("second", secondProgram), filepath.Join(t.TempDir(), "app")
	const script = `"$0"; cp "$1" "$0"; "$0"`

	testkit.Run(t, "cp", first, path)
	all, summary := testkit.Record(t, "-e", "uprobe:"+path+":malloc", "--", "sh", "-ec", script, path, second)
	if hits := all.Total(); hits < 100 {
		t.Errorf("%d hits before the file was overwritten", hits)
	}
	testkit.RequireText(t, summary, "ended early, since "+path+" was opened for writing")

	testkit.Run(t, "cp", first, path)
	t.Setenv("CACHE_DIRECTORY", t.TempDir()) // for the sampler
	testkit.Record(t, "-e", "alloc", "--", "sh", "-ec", script, path, second)
}
