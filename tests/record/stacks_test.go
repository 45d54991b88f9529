package record_test

import (
	"strings"
	"testing"
)

func TestFourThousandFramesAreWhole(t *testing.T) {
	profile := burning(record(t, cases(t), "deep", "4096"))
	profile.RequireShare(t, exactShare, `^cases`+toMain+`(descend;)+burn(;|$)`)
	for stack := range profile.Without(`\[incomplete`) {
		if depth := strings.Count(stack, "descend;"); depth != 4096 {
			t.Fatalf("a stack has %d of the 4096 calls", depth)
		}
	}
}

func TestADeeperStackKeepsBothEnds(t *testing.T) {
	burning(record(t, cases(t), "deep", "30000")).RequireShare(t, exactShare, `^cases`+toMain+`(descend;){400,}\[elided\];(descend;){1000,}burn(;|$)`)
}

func TestKernelAndUserHalvesBelongTogether(t *testing.T) {
	profile := record(t, cases(t), "system-calls")
	profile.Matching(`sys_read_\[k\]`).RequireShare(t, 0.99, `^cases`+toThread+`reads_zeros;([^;]*read;)+entry_SYSCALL_64\w*_\[k\];`)
	if mixed := profile.Matching(`reads_zeros;.*sys_getppid|asks_for_parent;.*sys_read`); len(mixed) > 0 {
		t.Errorf("stacks with another thread's kernel frames:\n%s", mixed)
	}
}
