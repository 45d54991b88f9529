package agent

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestJavaIsNamedInTheHistory(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	const bin = "/usr/lib/jvm/java-17-openjdk-amd64/bin/"
	classes := t.TempDir()
	testkit.Run(t, bin+"javac", "-J-XX:-UsePerfData", "-encoding", "UTF-8", "-d", classes, "../hotspot/testdata/Chains.java")
	a := start(t, t.TempDir(), "-F", "199", "--interval", "500ms")
	testkit.Run(t, bin+"java", "-XX:-UsePerfData", "-cp", classes, "shop.Chains", "1500", "calls")
	a.finishInterval()
	a.folded("label=comm=java").RequireShare(t, 0.5, `;JavaMain;.*;shop\.Chains\.main;shop\.Chains\.run`)
}
