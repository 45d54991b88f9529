package record_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
)

func mount(t *testing.T, kind string) string {
	t.Helper()
	path := t.TempDir()
	if err := unix.Mount(kind, path, kind, 0, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(path, unix.MNT_DETACH) })
	return path
}

// container returns a command that runs a program as /app/NAME, with a libc of its own, in new mount and PID
// namespaces whose root is an overlay. Nothing of it can be reached once it has exited.
func container(t *testing.T, program string, milliseconds int) string {
	return fmt.Sprintf(`unshare -mpf sh -ec 'mount -t tmpfs none %[1]s; cd %[1]s; mkdir -p lower/app lower/lib64 lower/usr/lib upper work root
		cp %[2]s lower/app; cp /lib64/ld-linux-x86-64.so.2 lower/lib64; cp $(gcc -print-file-name=libc.so.6) lower/usr/lib
		mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none root
		cd root; mkdir old; pivot_root . old; exec /app/%[3]s %[4]d'`, t.TempDir(), program, filepath.Base(program), milliseconds)
}

func TestContainersAreNamedAfterTheyExit(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	first, second := chain(t, "first", "-DNAME=in_first"), chain(t, "second", "-DNAME=in_second")
	output := filepath.Join(t.TempDir(), "profile.pb.gz")
	profile, _ := testkit.Record(t, "-F", "999", "-o", output, "--", "sh", "-ec", container(t, first, 200)+"\n"+container(t, second, 200))
	burning(profile.Matching(`^first`)).RequireShare(t, exactShare, toMain+`in_first;burn`)
	burning(profile.Matching(`^second`)).RequireShare(t, exactShare, toMain+`in_second;burn`)
	if paths := objectPaths(t, output); !paths["/app/first"] || !paths["/usr/lib/libc.so.6"] {
		t.Errorf("the files are not named by their paths in the container: %v", paths)
	}
}

func TestEqualInodesOnTwoFileSystems(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	var script string
	for _, name := range []string{"in_one", "in_two"} {
		path := filepath.Join(mount(t, "tmpfs"), name)
		script += fmt.Sprintf("cp %[1]s %[2]s; touch -d @0 %[2]s; %[2]s 200; ", chain(t, name, "-DNAME="+name), path)
	}
	profile := burning(record(t, "sh", "-ec", script))
	profile.Matching(`^in_one`).RequireShare(t, exactShare, toMain+`in_one;burn`)
	profile.Matching(`^in_two`).RequireShare(t, exactShare, toMain+`in_two;burn`)
}

func TestWholeNamespaceSeesBelowItAndNotAbove(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	beside, below, above := chain(t, "beside"), chain(t, "below"), chain(t, "above")
	testkit.Start(t, above, "60000")
	folded, pprof := filepath.Join(t.TempDir(), "all.folded"), filepath.Join(t.TempDir(), "all.pb.gz")
	pid, _ := testkit.Run(t, "unshare", "-pf", "--mount-proc", "sh", "-c", fmt.Sprintf(
		"%s 60000 & printf $!; unshare -pf %s 60000 & %s record -F 999 -d 1500ms -o %s -o %s", beside, below, testkit.Stackweave(t), folded, pprof))
	profile := testkit.ReadFolded(t, folded)
	profile.Matching(`^beside`).RequireShare(t, exactShare, toMain+`work;burn`)
	profile.Matching(`^below`).RequireShare(t, exactShare, toMain+`work;burn`)
	if strangers := profile.Without(`^(beside|below|stackweave|sh|unshare);`); len(strangers) > 0 {
		t.Errorf("sampled outside the namespace:\n%s", strangers)
	}
	for _, sample := range labelled.Read(t, testkit.Recording{Path: pprof}).Samples {
		if sample.Process == "beside" && strconv.Itoa(sample.PID) != pid || sample.Process == "below" && sample.PID == 1 {
			t.Fatalf("%s has the PID %d, which is not the one that the profiler knows", sample.Process, sample.PID)
		}
	}
}

func TestCgroup(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	group, err := os.MkdirTemp(testkit.OwnCgroup(t), "stackweave-test-")
	child := filepath.Join(group, "child")
	if err != nil || os.Mkdir(child, 0o755) != nil {
		t.Fatal("make cgroups: ", err)
	}
	t.Cleanup(func() { _, _ = os.Remove(child), os.Remove(group) })
	testkit.Start(t, chain(t, "outside"), "60000")
	testkit.Start(t, "sh", "-c", fmt.Sprintf("echo $$ >%s/cgroup.procs; exec %s 60000", child, chain(t, "inside")))
	profile, _ := testkit.Record(t, "-F", "999", "-d", "1s", "--cgroup", group)
	profile.RequireShare(t, exactShare, `^inside`+toMain+`work;burn`)
	if outside := profile.Matching(`^outside`); len(outside) > 0 {
		t.Errorf("sampled outside the cgroup:\n%s", outside)
	}
}
