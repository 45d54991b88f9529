package labels

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/userspace/collector"
)

func TestReservedLabelsAreOnlyForRules(t *testing.T) {
	got := label(t, Options{Root: t.TempDir(), Rules: []*Rule{
		rule(t, "source_labels comm", "target_label __tmp_name"), rule(t, "source_labels comm", "target_label __other"),
		rule(t, "source_labels __tmp_name", "target_label _kept"),
	}}, collector.Process{Name: "shop"})
	if spell(got) != "_kept=shop comm=shop" {
		t.Errorf("got %s", spell(got))
	}
}

func TestPodmanAndNerdctlNames(t *testing.T) {
	const (
		list     = `[{"id":"ffff","names":["other"]},{"id":"ID","names":["till"],"layer":"aa","metadata":"{\"name\":\"till\"}"}]`
		nerdctl  = `{"annotations":{"nerdctl/name":"till","nerdctl/namespace":"shop"}}`
		rootless = "/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-ID.scope/container"
		tasks    = "run/containerd/io.containerd.runtime.v2.task/"
	)
	for _, c := range []struct{ cgroup, file, content string }{
		{"/machine.slice/libpod-ID.scope/container", "var/lib/containers/storage/overlay-containers/containers.json", list},
		{"/libpod_parent/libpod-ID", "var/lib/containers/storage/vfs-containers/volatile-containers.json", list},
		{"/machine.slice/libpod-ID.scope", "run/containers/storage/overlay-containers/volatile-containers.json", list},
		{"/system.slice/till.service/libpod-payload-ID", "var/lib/containers/storage/overlay-containers/containers.json", list},
		{rootless, "home/a/.local/share/containers/storage/overlay-containers/containers.json", list},
		{"/system.slice/nerdctl-ID.scope", tasks + "default/ID/config.json", nerdctl},
		{"/shop/ID", tasks + "shop/ID/config.json", nerdctl},
		{"/docker/ID", "var/lib/docker/containers/ID/config.v2.json", `{"Name":"/till"}`},
	} {
		for _, node := range []string{"", "proc/1/root"} {
			root, expand := t.TempDir(), strings.NewReplacer("ID", id).Replace
			for file, content := range map[string]string{
				c.file: c.content, "etc/passwd": "root:x:0:0::/root:/bin/sh\na:x:1000:1000::/home/a:/bin/sh\n",
				// Bundles that name nothing must not end the search.
				tasks + "moby/ID/config.json": `{}`, bundles[len(bundles)-1]: `{"annotations":{"io.container.manager":"libpod"}}`,
			} {
				write(t, filepath.Join(root, node, expand(file)), expand(content))
			}
			got := label(t, Options{Root: root}, collector.Process{Cgroup: expand(c.cgroup)})
			if got["container"] != "till" || got["container_id"] != id || got["namespace"] != "" {
				t.Errorf("%s under %q: got %s", c.cgroup, node, spell(got))
			}
		}
	}
}
