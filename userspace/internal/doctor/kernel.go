package doctor

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf/features"
)

// overrideVariable lets a user vouch for a kernel that has the fix under an affected number.
const overrideVariable = "STACKWEAVE_TRUST_KERNEL"

var errLockUp = errors.New("can lock up when BPF reads user memory in an interrupt")

const lockUpRemedy = "use Linux 6.1.36, 6.3.10, 6.4 or later, or set " + overrideVariable +
	`=1 if this kernel has the patch "mm: Fix copy_from_user_nofault()"`

type version [3]int

func (v version) String() string        { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }
func (v version) before(w version) bool { return slices.Compare(v[:], w[:]) < 0 }

// runningVersion asks the vDSO. Debian's and Ubuntu's release strings give every patch level as zero.
func runningVersion() (version, error) {
	code, err := features.LinuxVersionCode()
	return version{int(code >> 16), int(code >> 8 & 0xff), int(code & 0xff)}, err
}

// locksUp reports whether CONFIG_HARDENED_USERCOPY has such a read take a lock that the interrupted code may hold.
// There is no safe way to probe for that.
func (v version) locksUp() bool {
	return !v.before(version{5, 19}) && v.before(version{6, 1, 36}) || !v.before(version{6, 2}) && v.before(version{6, 3, 10})
}

// RequireSafeKernel refuses a kernel that sampling could hang.
func RequireSafeKernel() error {
	running, _ := runningVersion()
	return requireSafe(running, os.Getenv(overrideVariable) != "")
}

func requireSafe(running version, trusted bool) error {
	if running.locksUp() && !trusted {
		return fmt.Errorf("this kernel, Linux %s, %w: %s", running, errLockUp, lockUpRemedy)
	}
	return nil
}

func checkKernel() (state, remedy string) {
	running, err := runningVersion()
	switch {
	case err != nil:
		return "Linux " + readLine("/proc/sys/kernel/osrelease"), ""
	case RequireSafeKernel() != nil:
		return fmt.Sprintf("Linux %s %v", running, errLockUp), lockUpRemedy
	}
	return "Linux " + running.String(), ""
}
