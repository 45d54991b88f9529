package shipping

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
)

const token = "word"

var capabilityNumbers = map[string]uintptr{
	"BPF": unix.CAP_BPF, "PERFMON": unix.CAP_PERFMON, "SYS_PTRACE": unix.CAP_SYS_PTRACE,
	"DAC_READ_SEARCH": unix.CAP_DAC_READ_SEARCH, "CHECKPOINT_RESTORE": unix.CAP_CHECKPOINT_RESTORE, "SYS_ADMIN": unix.CAP_SYS_ADMIN,
}

// deployment is all that an agent is given.
type deployment struct {
	args, capabilities []string
	files              map[string]string
}

func testUnit(t *testing.T, work string) {
	testkit.Need(t, "systemd-analyze")
	const unit = "deb/usr/lib/systemd/system/stackweave.service"
	shell(t, `sed "s|=/usr/bin/|=$PWD/deb/usr/bin/|" "$1" >stackweave.service
		systemd-analyze verify --man=no --recursive-errors=no ./stackweave.service
		systemd-analyze security --offline=true --threshold=35 ./stackweave.service`, unit)
	setting := func(name string) []string {
		return strings.Fields(strings.ReplaceAll(shell(t, `sed -n "s/^$1=//p" "$2"`, name, unit), "CAP_", ""))
	}
	testkit.RequireText(t, content(t, "deb/usr/lib/sysusers.d/stackweave.conf"), "u "+setting("User")[0]+" ")
	deployment{
		args: setting("ExecStart")[1:], capabilities: setting("AmbientCapabilities"),
		files: map[string]string{"/etc/stackweave/agent.yaml": content(t, "deb/etc/stackweave/agent.yaml")},
	}.requireStacks(t, work)
}

func testDaemonSet(t *testing.T, manifest, work string) {
	var all struct {
		Data map[string]string
		Spec struct {
			Template struct {
				Spec struct {
					Containers []struct {
						Args     []string
						Security struct{ Capabilities struct{ Add []string } } `yaml:"securityContext"`
					}
				}
			}
		}
	}
	for decoder := yaml.NewDecoder(strings.NewReader(content(t, manifest))); all.Spec.Template.Spec.Containers == nil; {
		check(t, decoder.Decode(&all))
	}
	container := all.Spec.Template.Spec.Containers[0]
	d := deployment{
		args: container.Args, capabilities: container.Security.Capabilities.Add,
		files: map[string]string{"/etc/stackweave/agent.yaml": all.Data["agent.yaml"], "/etc/stackweave-token/token": token},
	}
	if level, _ := strconv.Atoi(strings.TrimSpace(content(t, "/proc/sys/kernel/perf_event_paranoid"))); level > 2 {
		d.capabilities = append(d.capabilities, "SYS_ADMIN") // as the manifest says
	}
	d.requireStacks(t, work)
}

// makeRoot returns a directory like the image: it has the binary and what is mounted, and no library.
func (d deployment) makeRoot(t *testing.T, user int) string {
	root := t.TempDir()
	shell(t, `install -D dist/stackweave "$1/usr/bin/stackweave" && install -d -o "$2" "$1/var/lib/stackweave" && chmod 755 "$1"`,
		root, strconv.Itoa(user))
	for name, text := range d.files {
		check(t, os.MkdirAll(filepath.Dir(root+name), 0o755), os.WriteFile(root+name, []byte(text), 0o644))
	}
	for place, system := range map[string]string{"/proc": "proc", "/sys": "sysfs"} {
		check(t, os.Mkdir(root+place, 0o755), unix.Mount(system, root+place, system, unix.MS_RDONLY, ""))
		t.Cleanup(func() { check(t, unix.Unmount(root+place, unix.MNT_DETACH)) })
	}
	return root
}

// start runs the agent as a user with nothing but the capabilities, and returns its address.
func (d deployment) start(t *testing.T) string {
	const user = 65533
	cmd := testkit.Command(t, "dist/stackweave", append(d.args, "--listen=127.0.0.1:0", "-F", "499")...)
	cmd.Path, cmd.Dir, cmd.Env = "/usr/bin/stackweave", "/", []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: d.makeRoot(t, user), Credential: &syscall.Credential{Uid: user, Gid: user}}
	for _, name := range d.capabilities {
		number, known := capabilityNumbers[name]
		if !known {
			t.Fatalf("the agent has no use for CAP_%s", name)
		}
		cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, number)
	}
	log, err := cmd.StderrPipe()
	check(t, err, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); t.Log(lines.Text()) {
		if address := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text()); address != "" {
			return address
		}
	}
	t.Fatal("the agent did not start")
	return ""
}

// requireStacks has the agent profile another user's processes, from a directory that only that user can enter.
func (d deployment) requireStacks(t *testing.T, work string) {
	address := d.start(t)
	check(t, os.Chmod(filepath.Dir(work), 0o700))
	testkit.Run(t, work, "1000")
	testkit.Run(t, "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=20000")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address+"/api/v1/profile?format=folded", nil)
	check(t, err)
	request.SetBasicAuth("", token)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	body, err := io.ReadAll(response.Body)
	check(t, err, response.Body.Close(), os.WriteFile("served.folded", body, 0o644))
	profile := testkit.ReadFolded(t, "served.folded")
	profile.Matching(`^work;`).RequireShare(t, 0.95, `^work;_start;.*;main;outer`)
	if strings.TrimSpace(content(t, "/proc/sys/kernel/kptr_restrict")) != "2" {
		profile.Matching(`^dd;`).RequireShare(t, 0.5, `;vfs_read_\[k\]`)
	}
}
