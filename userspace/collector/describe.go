package collector

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/naming"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const (
	maxProcFileBytes = 64 << 10
	longestExec      = 100 * time.Millisecond
)

// Process is what is known of a process when it is first sampled. It may have exited since.
type Process struct {
	PID, ParentPID int
	Name           string
	// Executable is the path of its program in its own root. A kernel thread has none.
	Executable string
	// Image is that program's bytes, or nil. It can be read only until Label returns.
	Image *io.SectionReader
	// Cgroup is its path in systemd's v1 hierarchy, or where that is unused in the v2 hierarchy. It is empty if it
	// is not known.
	Cgroup string
	// Arguments is empty if the process was gone before they could be read.
	Arguments []string
}

// describer asks for the labels of processes.
type describer struct {
	source source.Source
	files  *naming.Files

	mutex   sync.Mutex
	label   func(Process) (map[string]string, bool) // nil once closed
	cgroups cgroupPaths
}

// describe has a goroutine to itself, since a stuck process blocks the readers of its command line.
func (d *describer) describe(p *process, owner *source.Owner) {
	defer close(p.described)
	facts := Process{PID: owner.PID, ParentPID: owner.ParentPID, Name: owner.Name}
	cgroups, arguments := readProcFile(owner.PID, "cgroup"), readProcFile(owner.PID, "cmdline")
	link, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", owner.PID))
	// In the middle of an exec, a process has its program but no arguments yet.
	for delay := time.Millisecond; arguments == "" && link != "" && delay < longestExec; delay *= 2 {
		time.Sleep(delay)
		arguments = readProcFile(owner.PID, "cmdline")
	}
	if name, _ := proc.Name(owner.PID); name == owner.Name && arguments != "" {
		facts.Arguments = splitArguments(arguments)
	}
	if file := d.files.ByID(owner.Executable); file != nil {
		// A file with several hard links is known by the first that was met.
		facts.Executable = file.Path()
		if link = strings.TrimSuffix(link, " (deleted)"); facts.Arguments != nil && link != "" && !strings.HasSuffix(link, file.Path()) {
			facts.Executable = link
		}
		if object := file.Object(); object != nil {
			facts.Image = io.NewSectionReader(object.ELF.Reader, 0, object.ELF.Size)
		}
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.label == nil {
		return
	}
	facts.Cgroup = d.cgroups.find(owner.Cgroup, cgroups)
	labels, keep := d.label(facts)
	if p.verdict.Store(&verdict{labels, keep}); !keep {
		d.source.Drop(p.id)
	}
}

func (d *describer) close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.label = nil
}

func splitArguments(line string) []string {
	if line == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
}

func readProcFile(pid int, name string) string {
	file, err := os.Open(fmt.Sprintf("/proc/%d/%s", pid, name))
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, maxProcFileBytes))
	return string(text)
}

// describeUnsampled asks for the labels of a live process, which may never have run while it was recorded.
func (d *describer) describeUnsampled(pid int) (labels map[string]string, keep bool) {
	status, _ := proc.ReadStatus(pid)
	facts := Process{PID: pid, ParentPID: status.Parent, Arguments: splitArguments(readProcFile(pid, "cmdline"))}
	facts.Name, _ = proc.Name(pid)
	facts.Executable, _ = proc.Executable(pid)
	if image, err := proc.OpenRegular(fmt.Sprintf("/proc/%d/exe", pid)); err == nil {
		defer func() { _ = image.Close() }()
		if info, err := image.Stat(); err == nil {
			facts.Image = io.NewSectionReader(image, 0, info.Size())
		}
	}
	cgroups := readProcFile(pid, "cgroup")
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.label == nil {
		return nil, false
	}
	facts.Cgroup = d.cgroups.find(0, cgroups)
	return d.label(facts)
}
