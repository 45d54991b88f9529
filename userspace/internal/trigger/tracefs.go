package trigger

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// maxTracepoints bounds the matches of a pattern. The kernel detaches them one after another, each in tens of milliseconds.
const maxTracepoints = 512

// tracefs is the root of the kernel's tracing file system.
type tracefs struct{ root *os.File }

// openTracefs uses the machine's mount. Where there is none it makes one that is attached nowhere,
// and so ends with its descriptor.
func openTracefs() (tracefs, error) {
	for _, place := range []string{"/sys/kernel/tracing", "/sys/kernel/debug/tracing"} {
		if unix.Faccessat(unix.AT_FDCWD, place+"/events", unix.X_OK, unix.AT_EACCESS) == nil {
			root, err := os.Open(place)
			return tracefs{root}, err
		}
	}
	context, err := unix.Fsopen("tracefs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return tracefs{}, tracefsError(err)
	}
	defer func() { _ = unix.Close(context) }()
	if err := unix.FsconfigCreate(context); err != nil {
		return tracefs{}, tracefsError(err)
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return tracefs{}, tracefsError(err)
	}
	return tracefs{os.NewFile(uintptr(mount), "tracefs")}, nil
}

func tracefsError(err error) error {
	if errors.Is(err, unix.ENODEV) {
		return errors.New("this kernel has no tracefs (CONFIG_FTRACE)")
	}
	return fmt.Errorf("open tracefs, which takes CAP_SYS_ADMIN or a readable mount at /sys/kernel/tracing: %w", err)
}

func descriptorPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

func (t tracefs) path(names ...string) string {
	return filepath.Join(descriptorPath(t.root), filepath.Join(names...))
}

func (t tracefs) close() { _ = t.root.Close() }

// attributes describes the tracepoint GROUP:NAME. The event stays disabled: a linked program runs all the same.
func (t tracefs) attributes(tracepoint string) (unix.PerfEventAttr, error) {
	group, name, _ := strings.Cut(tracepoint, ":")
	text, err := os.ReadFile(t.path("events", group, name, "id"))
	if err != nil {
		return unix.PerfEventAttr{}, fmt.Errorf("read the id of tracepoint %s: %w", tracepoint, err)
	}
	id, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id, Bits: unix.PerfBitDisabled}, err
}

// tracepoints lists the kernel's tracepoints, without the probes that were defined at run time.
func (t tracefs) tracepoints() ([]string, error) {
	text, err := os.ReadFile(t.path("available_events"))
	if err != nil {
		return nil, fmt.Errorf("list tracepoints: %w", err)
	}
	dynamic := strings.Fields(readLine(t.path("dynamic_events")))
	names := slices.DeleteFunc(strings.Fields(string(text)), func(name string) bool {
		return slices.ContainsFunc(dynamic, func(word string) bool {
			return strings.HasSuffix(word, ":"+strings.Replace(name, ":", "/", 1))
		})
	})
	slices.Sort(names)
	return names, nil
}

// Tracepoints lists this kernel's tracepoints.
func Tracepoints() ([]string, error) {
	fs, err := openTracefs()
	if err != nil {
		return nil, err
	}
	defer fs.close()
	return fs.tracepoints()
}

func (e *Event) attachTracepoints(program *ebpf.Program, target Target) (io.Closer, error) {
	fs, err := openTracefs()
	if err != nil {
		return nil, err
	}
	defer fs.close()
	names, err := fs.matching(e.place + ":" + e.name)
	if err != nil {
		return nil, err
	}
	weight, err := systemCallABI.argument(e.weight)
	if err != nil {
		return nil, err
	}
	var group Group
	for _, name := range names {
		event, err := fs.attach(name, program, weight.cookie(target.Index))
		if err != nil {
			_ = group.Close()
			return nil, err
		}
		group = append(group, event)
	}
	return group, nil
}

func (t tracefs) matching(pattern string) ([]string, error) {
	names, err := t.tracepoints()
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		matched, _ := path.Match(pattern, name)
		return !matched
	})
	switch {
	case len(names) == 0:
		return nil, unknownEvent(pattern)
	case len(names) > maxTracepoints:
		return nil, fmt.Errorf("%d tracepoints match, more than the limit of %d", len(names), maxTracepoints)
	}
	return names, nil
}

// attach opens one event. The program belongs to the tracepoint, and so runs on every CPU, present or future.
func (t tracefs) attach(tracepoint string, program *ebpf.Program, cookie uint64) (*perfEvent, error) {
	attr, err := t.attributes(tracepoint)
	if err != nil {
		return nil, err
	}
	event, err := openPerfEvent(attr, 0, -1)
	if err != nil {
		return nil, err
	}
	return event, event.run(program, cookie)
}
