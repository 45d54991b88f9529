package files

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
)

func buildNamed(t *testing.T, function string) string {
	t.Helper()
	return testkit.Build(t, "program", "gcc", "-O2", "-static", "-DNAME="+function, "testdata/named.c")
}

// mount must be called in a mount namespace of the test's own.
func mount(t *testing.T, args ...string) string {
	t.Helper()
	directory := t.TempDir()
	if output, err := testkit.Command(t, "mount", append(args, directory)...).CombinedOutput(); err != nil {
		testkit.Skip(t, "this kernel cannot mount %s: %s", args, output)
	}
	t.Cleanup(func() { _ = unix.Unmount(directory, unix.MNT_DETACH) })
	return directory
}

func TestFilesOfTwoSubvolumesKeepTheirOwnNames(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	disk := filepath.Join(t.TempDir(), "disk")
	testkit.Run(t, "truncate", "-s", "128M", disk)
	testkit.Run(t, "mkfs.btrfs", "-q", disk)
	top := mount(t, "-o", "loop", disk)
	var script, identities []string
	for _, name := range []string{"left", "rite"} {
		program := filepath.Join(top, name, name)
		testkit.Run(t, "btrfs", "subvolume", "create", filepath.Dir(program))
		testkit.Run(t, "cp", buildNamed(t, "in_"+name), program)
		testkit.Run(t, "touch", "-d", "@1", program)
		identity, _ := testkit.Run(t, "stat", "-c", "%i %s %y", program)
		script, identities = append(script, program), append(identities, identity)
	}
	if identities[0] != identities[1] {
		t.Fatalf("the files are to look alike: %q", identities)
	}
	forEachRecorder(t, func(t *testing.T, record recorder) {
		profile := record(t, "-F", "999", "--", "sh", "-c", strings.Join(script, ";")).Matching(";spin")
		profile.Matching("^left;").RequireShare(t, exactShare, toMain+";in_left;spin")
		profile.Matching("^rite;").RequireShare(t, exactShare, toMain+";in_rite;spin")
	})
}

func TestFileWhoseMetadataWasCopiedUp(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	layers := mount(t, "-t", "tmpfs", "layers")
	testkit.Run(t, "mkdir", layers+"/lower", layers+"/upper", layers+"/work")
	testkit.Run(t, "cp", buildNamed(t, "beneath"), layers+"/lower")
	options := strings.ReplaceAll("metacopy=on,lowerdir=@/lower,upperdir=@/upper,workdir=@/work", "@", layers)
	program := mount(t, "-t", "overlay", "-o", options, "overlay") + "/program"
	// Without -h, touch opens the file for writing, which copies its data too.
	testkit.Run(t, "touch", "-h", "-d", "@1", program)
	if blocks, _ := testkit.Run(t, "stat", "-c", "%b", layers+"/upper/program"); len(blocks) > len("99\n") {
		t.Fatalf("the data was copied: %s blocks", blocks)
	}
	const chain = toMain + ";beneath;spin"
	forEachRecorder(t, func(t *testing.T, record recorder) {
		record(t, "-F", "999", "--", program).RequireShare(t, 0.9, chain)
	})
	requireDumped(t, chain, false, program, "stay")
}
