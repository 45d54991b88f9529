package doctor

import (
	"errors"
	"strings"
	"testing"
)

func TestKernelsThatLockUpAreRefused(t *testing.T) {
	for running, refused := range map[version]bool{
		{5, 18, 19}: false, {5, 19, 0}: true, {6, 0, 255}: true, {6, 1, 25}: true, {6, 1, 35}: true, {6, 1, 36}: false,
		{6, 1, 195}: false, {6, 2, 16}: true, {6, 3, 9}: true, {6, 3, 10}: false, {6, 4, 0}: false, {7, 1, 2}: false, {}: false,
	} {
		err := requireSafe(running, false)
		if errors.Is(err, errLockUp) != refused || refused && !strings.Contains(err.Error(), overrideVariable) {
			t.Errorf("Linux %s: got %v, want refused=%t", running, err, refused)
		}
		if err := requireSafe(running, true); err != nil {
			t.Errorf("Linux %s, trusted: %v", running, err)
		}
	}
}
