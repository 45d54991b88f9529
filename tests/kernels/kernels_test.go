// Package kernels boots the oldest supported kernels in QEMU and records in them. Whatever could upset a machine, such
// as a watchpoint or a CPU taken offline, is tested only there.
package kernels

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	// programsVariable is set only in a guest, to the directory of the programs.
	programsVariable = "STACKWEAVE_GUEST_PROGRAMS"
	watchedAddress   = "0x800000"
)

func buildPrograms(t *testing.T) (directory string) {
	t.Helper()
	const sources = "../events/testdata/"
	directory = t.TempDir()
	entries := testkit.Build(t, "entries.o", "gcc", "-O2", "-c", sources+"entries.c")
	testkit.Run(t, "cp", testkit.Stackweave(t), filepath.Join(directory, "stackweave"))
	testkit.Run(t, "cp",
		testkit.Build(t, "known", "gcc", "-O2", "-fno-optimize-sibling-calls", "-pthread", "-no-pie",
			"-Wl,--section-start=.watched="+watchedAddress, sources+"known.c"),
		testkit.Build(t, "ledger", "ghc", "-O", "-outputdir", t.TempDir(), sources+"Ledger.hs", entries),
		testkit.BuildGo(t, "go", "grow", sources+"grow/main.go"), directory)
	return directory
}

func TestGuests(t *testing.T) {
	if os.Getenv(programsVariable) != "" {
		recordInGuest(t)
		return
	}
	testkit.Need(t, "qemu-system-x86_64")
	programs := buildPrograms(t)
	for _, series := range []string{"6.1", "6.12"} {
		t.Run(series, func(t *testing.T) {
			t.Parallel()
			if output := testkit.RunInGuest(t, series, []string{programs}, programsVariable+"="+programs); !strings.Contains(output, "Linux "+series+".") {
				t.Errorf("the guest did not run Linux %s", series)
			}
		})
	}
}
