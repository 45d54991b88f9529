//go:build matrix

package v8_test

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// These builds have V8 in libnode.
func TestMatrixNode(t *testing.T) {
	testkit.NeedRoot(t)
	for _, version := range []string{"18", "20", "22", "24", "25", "26"} {
		t.Run(version, func(t *testing.T) {
			n := node(testkit.Conda(t, "node-"+version, "node"))
			for name, test := range map[string]func(*testing.T, node){
				"chains": testChains, "churn": testChurn, "short": testShortScripts, "own word": testOwnWord, "cpu-prof": testCPUProf, "dump": testDump,
			} {
				t.Run(name, func(t *testing.T) { test(t, n) })
			}
		})
	}
}
