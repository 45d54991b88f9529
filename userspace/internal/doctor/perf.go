package doctor

import (
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

func checkPerfEvents() (state, remedy string) {
	setting := readLine("/proc/sys/kernel/perf_event_paranoid")
	level, _ := strconv.Atoi(setting)
	paranoid := "kernel.perf_event_paranoid is " + setting
	switch err := openClock(-1, 0); {
	case err == nil:
		return "every CPU can be sampled", ""
	case !errors.Is(err, os.ErrPermission):
		return "perf events do not open: " + err.Error(), "use a kernel with CONFIG_PERF_EVENTS, and let seccomp allow perf_event_open"
	case errors.Is(err, unix.EACCES) && level > 2 && held().has(unix.CAP_PERFMON) && !held().has(unix.CAP_SYS_ADMIN):
		return paranoid + ", at which this kernel asks for CAP_SYS_ADMIN", "grant that too, or run sysctl kernel.perf_event_paranoid=2"
	}
	return "not allowed to sample every CPU, and " + paranoid, remedyForDenial("perf_event_open")
}

// checkCopies says what can be recorded if the walk does not load.
func checkCopies() (state, remedy string) {
	switch {
	case openClock(-1, 0) == nil:
		return "perf's copies of the stack serve every target", ""
	case openClock(0, -1) == nil:
		return "perf's copies of the stack serve a command, and -p with your own processes", ""
	}
	return "perf events do not open, so nothing can be recorded", "run as root, or run sysctl kernel.perf_event_paranoid=2"
}

// openClock tries a clock for all processes on a CPU, or with a pid of zero for our own user code, which takes less.
func openClock(pid, cpu int) error {
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK, Bits: unix.PerfBitDisabled}
	attr.Size = uint32(unsafe.Sizeof(attr))
	if pid == 0 {
		attr.Bits |= unix.PerfBitExcludeKernel
	}
	fd, err := unix.PerfEventOpen(&attr, pid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err
}
