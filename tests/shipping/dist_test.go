// Package shipping tests what "make dist" packs and what deploy/ asks for. It builds from a fresh clone, so it sees
// only what is committed. It installs nothing on the machine.
package shipping

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func content(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}

// shell runs a script that must succeed and say nothing on standard error.
func shell(t *testing.T, script string, args ...string) string {
	t.Helper()
	stdout, stderr := testkit.Run(t, "bash", append([]string{"-euo", "pipefail", "-c", script, "test"}, args...)...)
	if stderr != "" {
		t.Errorf("%s: %s", script, stderr)
	}
	return stdout
}

func TestAFreshClone(t *testing.T) {
	testkit.Need(t, "dpkg-deb")
	if _, err := os.Stat("../../.git"); err != nil {
		testkit.Skip(t, "not a git checkout")
	}
	if !testkit.Confined(t) {
		return
	}
	checkout, err := filepath.Abs("../..")
	check(t, err)
	work := testkit.Build(t, "work", "gcc", "-O1", "-fomit-frame-pointer", "../agent/testdata/work.c")
	scratch := t.TempDir()
	t.Chdir(scratch)
	// The clone is gone before anything that was built from it runs.
	commit, _ := testkit.Run(t, "bash", "-euc", `
		git clone -q "$0" clone && cd clone && git rev-parse --short=12 HEAD
		export GOFLAGS=${GOFLAGS:+$GOFLAGS }-buildvcs=true
		GOBIN=$1/go CGO_ENABLED=0 go install ./cmd/stackweave
		make dist install DESTDIR="$1/make" >&2
		mv dist .. && cd .. && rm -rf clone
		dpkg-deb --raw-extract dist/*.deb deb
		mkdir tar && tar -C tar --strip-components=1 -xf dist/*.tar.gz`, checkout, scratch)

	for name, binary := range map[string]string{"go install": "go/stackweave", "deb": "deb/usr/bin/stackweave"} {
		t.Run(name+" records", func(t *testing.T) {
			t.Setenv("STACKWEAVE_BINARY", filepath.Join(scratch, binary))
			testkit.RequireText(t, shell(t, `"$STACKWEAVE_BINARY" --version`), strings.TrimSpace(commit))
			profile, _ := testkit.Record(t, "-F", "499", "--", work, "300")
			profile.RequireShare(t, 0.9, `^work;_start;.*;main;outer;inner`)
		})
	}
	t.Run("one static binary", func(t *testing.T) {
		shell(t, `for copy in deb/usr tar make/usr/local; do cmp dist/stackweave $copy/bin/stackweave; done`)
		file, err := elf.Open("dist/stackweave")
		check(t, err)
		if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("the binary needs a loader")
		}
		check(t, file.Close())
	})
	t.Run("package", testPackage)
	t.Run("unit", func(t *testing.T) { testUnit(t, work) })
	t.Run("DaemonSet", func(t *testing.T) { testDaemonSet(t, filepath.Join(checkout, "deploy/daemonset.yaml"), work) })
}

func testPackage(t *testing.T) {
	shell(t, `(cd dist && sha256sum --quiet -c SHA256SUMS) && cd deb && md5sum --quiet -c DEBIAN/md5sums`)
	if strangers := shell(t, `dpkg-deb --contents dist/*.deb | awk '$2 != "root/root" || $1 !~ /^.rw.r-.r-.$/'`); strangers != "" {
		t.Errorf("wrong owner or mode:\n%s", strangers)
	}
	testkit.Need(t, "groff")
	testkit.RequireText(t, shell(t, `zcat deb/usr/share/man/man1/stackweave.1.gz | groff -man -ww -Tascii -P-cbou`),
		"stackweave record", "stackweave agent", "stackweave dump", "-F, --freq", "--base FILE")
	testkit.RequireText(t, content(t, "deb/usr/share/doc/stackweave/copyright"), "The Stackweave authors", "github.com/cilium/ebpf", "The Go Authors")
	testkit.RequireText(t, content(t, "deb/usr/share/zsh/vendor-completions/_stackweave"), "#compdef stackweave")
	testkit.RequireText(t, content(t, "deb/usr/share/fish/vendor_completions.d/stackweave.fish"), "complete -c stackweave")
	testkit.RequireText(t, shell(t, `. deb/usr/share/bash-completion/completions/stackweave && complete -p stackweave`), "-F __start_stackweave")
	testkit.RequireText(t, shell(t, `dist/stackweave __complete record --cg 2>&1`), "--cgroup")
	testkit.RequireText(t, content(t, "tar/lib/systemd/system/stackweave.service"), "ExecStart=/usr/local/bin/stackweave agent")
}
