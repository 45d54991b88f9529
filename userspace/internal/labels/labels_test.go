package labels

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/collector"
)

var id = strings.Repeat("0123456789abcdef", 4)

// rule takes fields as "name value", and the source labels with commas between them.
func rule(t *testing.T, fields ...string) *Rule {
	t.Helper()
	r := NewRule(1)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, " ")
		if name == "source_labels" {
			r.Sources = strings.Split(value, ",")
		} else if err := r.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	if err := r.Check(); err != nil {
		t.Fatal(err)
	}
	return r
}

func label(t *testing.T, options Options, process collector.Process) map[string]string {
	t.Helper()
	labeller, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	labels, _ := labeller.Label(process)
	return labels
}

func spell(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, " ")
}

func TestActions(t *testing.T) {
	const dropped, same = "dropped", "a=foo b=Bar"
	for want, rules := range map[string][][]string{
		"a=foo b=Bar c=foo;Bar": {{"source_labels a,b", "target_label c"}},
		"a=foo b=Bar oo=<f>":    {{"source_labels a", "regex (.)(?P<rest>.*)", "target_label ${rest}", "replacement <$1>"}},
		"a=foo b=Bar c=fixed":   {{"target_label c", "replacement fixed"}},
		"a=foo b=bar":           {{"action Lowercase", "source_labels b", "target_label b"}},
		"a=foo b=FOO":           {{"action uppercase", "source_labels a", "target_label b"}},
		"a=foo b=Bar x_a=foo":   {{"action labelmap", "regex (a)", "replacement x_$1"}},
		// The MD5 of "foo" ends in edef654fccc4a4d8.
		"a=foo b=Bar c=216": {{"action hashmod", "source_labels a", "target_label c", "modulus 256"}},
		"a=foo":             {{"action labeldrop", "regex b"}, {"action labelkeep", "regex a"}, {"source_labels none", "target_label b"}},
		same: {
			{"source_labels a", "regex o", "target_label c"}, {"action keep", "source_labels a", "regex f.*"},
			{"action drop", "source_labels a", "regex fo|oo"}, {"action dropequal", "source_labels a", "target_label b"},
		},
		dropped: {
			{"action drop", "source_labels a,b", "separator \n", "regex f.*r"}, {"action keep", "source_labels none", "regex .+"},
			{"action keepequal", "source_labels a", "target_label b"},
		},
	} {
		for _, fields := range rules {
			labels, got := set{"a": "foo", "b": "Bar"}, dropped
			if rule(t, fields...).apply(labels) {
				got = spell(labels)
			}
			if got != want {
				t.Errorf("%q gives %s, want %s", fields, got, want)
			}
		}
	}
}

func TestNodeFiles(t *testing.T) {
	const uid = "11111111-2222-3333-4444-555555555555"
	const docker = "var/lib/docker/containers/ID/config.v2.json"
	const kubeletLabels = `{"Name":"/k8s_side-car","Config":{"Labels":{"io.kubernetes.pod.namespace":"shop",
		"io.kubernetes.pod.name":"web-0","io.kubernetes.container.name":"side-car"}}}`
	systemd := "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice/"
	inPod := "container=side-car container_id=ID namespace=shop pod=web-0"
	for _, c := range []struct{ cgroup, file, content, want string }{
		{"/system.slice/ssh.service", "", "", "systemd_unit=ssh.service"},
		{"/user.slice/user-1.slice/user@1.service/app.slice/term.scope/tab", "", "", "systemd_unit=term.scope"},
		{"/machine.slice/libpod-conmon-ID.scope", "", "", "systemd_unit=libpod-conmon-ID.scope"},
		{"/docker/ID/inner", docker, `{"Name":"/db"}`, "container=db container_id=ID"},
		{"/kubepods/pod" + uid + "/ID", "var/log/containers/web-0_shop_side-car-ID.log", "", inPod},
		{"/../../pod" + uid + "/ID", "var/log/containers/web-0_shop_side-car-" + id[:9] + ".log", "", inPod},
		{"/kubepods/pod" + uid + "/ID", "var/log/pods/shop_web-0_" + uid + "/x", "", "container_id=ID namespace=shop pod=web-0"},
		{
			systemd + "cri-containerd-ID.scope", strings.Replace(bundles[0], "*", "k8s.io", 1), `{"annotations":{"io.kubernetes.cri.sandbox-namespace":"shop",
			"io.kubernetes.cri.sandbox-name":"web-0","io.kubernetes.cri.container-name":"side-car"}}`,
			inPod + " systemd_unit=cri-containerd-ID.scope",
		},
		{systemd + "crio-ID.scope/container", bundles[len(bundles)-1], `{"annotations":`, "container_id=ID systemd_unit=crio-ID.scope"},
		{"/kubepods/pod" + uid + "/ID", docker, kubeletLabels, inPod},
		{"/docker/ID", docker, kubeletLabels, "container=k8s_side-car container_id=ID"},
	} {
		// The agent runs on the node, or in a container that has none of the node's files.
		for _, node := range []string{"", "proc/1/root"} {
			root, expand := t.TempDir(), strings.NewReplacer("ID", id).Replace
			if c.file != "" {
				write(t, filepath.Join(root, node, expand(c.file)), c.content)
			}
			labels := maps.Clone(label(t, Options{Root: root}, collector.Process{Cgroup: expand(c.cgroup)}))
			if delete(labels, "cgroup"); spell(labels) != expand(c.want) {
				t.Errorf("%s under %q: got %s, want %s", c.cgroup, node, spell(labels), c.want)
			}
		}
	}
}

func TestCgroupsAreTheNodesInACgroupNamespace(t *testing.T) {
	root := t.TempDir()
	hierarchy := filepath.Join(root, "proc/1/root/sys/fs/cgroup")
	for _, cgroup := range []string{"init.scope", "kubepods/pod1/other", "kubepods/pod2/" + id} {
		write(t, filepath.Join(hierarchy, cgroup, "cgroup.procs"), "")
	}
	write(t, filepath.Join(root, "proc/1/cgroup"), "0::/../../../init.scope\n")
	write(t, filepath.Join(root, "sys/fs/other"), "")
	if got := label(t, Options{Root: root}, collector.Process{Cgroup: "/../x"})["cgroup"]; got != "/../x" {
		t.Errorf("with no mount to go by, got %s", got)
	}
	if err := os.Symlink(filepath.Join(hierarchy, "kubepods/pod2", id), filepath.Join(root, "sys/fs/cgroup")); err != nil {
		t.Fatal(err)
	}
	for seen, want := range map[string]string{
		"/": "/kubepods/pod2/" + id, "/../../pod1/other": "/kubepods/pod1/other", "/../../..": "/", "": "",
	} {
		if got := label(t, Options{Root: root}, collector.Process{Cgroup: seen})["cgroup"]; got != want {
			t.Errorf("%s: got %s, want %s", seen, got, want)
		}
	}
}

func write(t *testing.T, name, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestMetaLabels(t *testing.T) {
	source := filepath.Join(t.TempDir(), "main.c")
	write(t, source, "int main(void) { return 0; }\n")
	gcc, _ := testkit.Run(t, "gcc", "-dumpfullversion")
	describe := func(executable string) map[string]string {
		content, err := os.ReadFile(executable)
		if err != nil {
			t.Fatal(err)
		}
		return label(t, Options{Root: t.TempDir(), Rules: []*Rule{rule(t, "action labelmap", "regex __meta_process_(.+)")}}, collector.Process{
			PID: 9, ParentPID: 1, Executable: "/bin/app", Arguments: []string{"app", "-v"},
			Image: io.NewSectionReader(strings.NewReader(string(content)), 0, int64(len(content))),
		})
	}
	got := describe(testkit.Build(t, "app", "gcc", "-s", "-Wl,--build-id=0xc0ffee00", source))
	want := "cmdline=app -v executable=/bin/app executable_build_id=c0ffee00 executable_compiler=GCC " + strings.TrimSpace(gcc) +
		" executable_file_id=" + got["executable_file_id"] + " executable_name=app executable_static=false executable_stripped=true pid=9 ppid=1"
	if spell(got) != want || len(got["executable_file_id"]) != 32 {
		t.Errorf("got  %s\nwant %s", spell(got), want)
	}
	if compiler := describe(os.Args[0])["executable_compiler"]; compiler != "Go "+versionIn(runtime.Version()) {
		t.Errorf("this test was built by %s", compiler)
	}
}

func TestWarnings(t *testing.T) {
	got := Warnings([]*Rule{
		rule(t, "source_labels __meta_process_cmdline,comm,region", "target_label made"),
		rule(t, "action keep", "source_labels made,__meta_kubernetes_pod_ip,thread_name"),
		rule(t, "action labelmap", "regex __meta_kubernetes_pod_label_(.+)"),
		rule(t, "action labelmap", "regex __meta_process_(.+)"),
		rule(t, "action drop", "source_labels ppid"),
	}, map[string]string{"region": "eu"})
	if len(got) != 3 || !strings.Contains(got[0], "pod_ip") || !strings.Contains(got[1], "thread_name") || !strings.Contains(got[2], "pod_label_") {
		t.Errorf("got %q", got)
	}
}
