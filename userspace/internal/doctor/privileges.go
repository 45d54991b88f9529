package doctor

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// firstUserNamespace is the kernel's PROC_USER_INIT_INO. BPF honours only that namespace's capabilities.
const firstUserNamespace = 0xEFFFFFFD

type capabilities uint64

var capabilityNames = map[int]string{
	unix.CAP_BPF: "CAP_BPF", unix.CAP_PERFMON: "CAP_PERFMON", unix.CAP_SYS_PTRACE: "CAP_SYS_PTRACE",
	unix.CAP_DAC_READ_SEARCH: "CAP_DAC_READ_SEARCH", unix.CAP_CHECKPOINT_RESTORE: "CAP_CHECKPOINT_RESTORE",
}

func held() capabilities {
	var data [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0])
	return capabilities(data[0].Effective) | capabilities(data[1].Effective)<<32
}

// has also knows which capabilities were split from a greater one.
func (c capabilities) has(capability int) bool {
	switch capability {
	case unix.CAP_BPF, unix.CAP_PERFMON, unix.CAP_CHECKPOINT_RESTORE:
		return c&(1<<capability|1<<unix.CAP_SYS_ADMIN) != 0
	case unix.CAP_DAC_READ_SEARCH:
		return c&(1<<capability|1<<unix.CAP_DAC_OVERRIDE) != 0
	}
	return c&(1<<capability) != 0
}

// lacks names the wanted capabilities that are missing, as a phrase.
func (c capabilities) lacks(wanted ...int) string {
	var names []string
	for _, capability := range wanted {
		if !c.has(capability) {
			names = append(names, capabilityNames[capability])
		}
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

func checkPrivileges() (state, remedy string) {
	var namespace unix.Stat_t
	if unix.Stat("/proc/self/ns/user", &namespace) == nil && namespace.Ino != firstUserNamespace {
		return "CAP_BPF and CAP_PERFMON do not count inside a user namespace", "run as the machine's root, not in a rootless container"
	}
	missing := held().lacks(unix.CAP_BPF, unix.CAP_PERFMON)
	switch {
	case missing == "":
		return "CAP_BPF and CAP_PERFMON", ""
	case os.Geteuid() == 0:
		return "missing " + missing, "root has been stripped of privileges here: add them to the container (--cap-add) or the service"
	}
	return "missing " + missing, "run as root with sudo, or grant the capabilities with setcap or AmbientCapabilities="
}

func remedyForDenial(call string) string {
	if _, remedy := checkPrivileges(); remedy != "" {
		return remedy
	}
	return "a seccomp filter or a security module denies it: allow the " + call + " system call"
}

func checkFileAccess() (state, remedy string) {
	if missing := held().lacks(unix.CAP_SYS_PTRACE, unix.CAP_DAC_READ_SEARCH, unix.CAP_CHECKPOINT_RESTORE); missing != "" {
		return "missing " + missing, "run as root or grant that, to read other users' programs and deleted ones"
	}
	return "their programs can be read", ""
}
