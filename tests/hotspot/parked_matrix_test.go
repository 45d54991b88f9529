//go:build matrix

package hotspot_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
)

func TestMatrixJavaParked(t *testing.T) {
	for _, version := range []int{21, 25} {
		j := newJDK(t, testkit.Conda(t, fmt.Sprint("java-", version), "javac"))
		testkit.Run(t, j.tool("javac"), "-d", j.classes, "testdata/Parked.java")
		reasons := map[string]string{
			"onSleep": "sleep", "onLock": "lock", "onQueue": "queue", "onLatch": "condition", "onFuture": "future", "onJoin": "join", "onNetwork": "I/O",
		}
		modes := map[string]string{
			"G1": "-XX:+UseG1GC", "serial and interpreted": "-XX:+UseSerialGC -Xint", "parallel and wide": "-XX:+UseParallelGC -XX:-UseCompressedOops",
			"compiled": "-Xcomp -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,shop.*::* -XX:CompileCommand=compileonly,java.lang.Object::wait*",
		}
		if version >= 25 {
			reasons["onMonitor"], reasons["onSignal"], modes["compact"] = "monitor", "Object.wait", "-XX:+UseCompactObjectHeaders"
		}
		for mode, flags := range modes {
			t.Run(fmt.Sprint(version, "/", mode), func(t *testing.T) {
				requireVirtualWaits(t, j.recordParked(t, "99", flags+" -XX:+UnlockDiagnosticVMOptions -XX:+ShowHiddenFrames shop.Parked waits"), reasons)
			})
		}
		t.Run(fmt.Sprint(version, "/churn"), func(t *testing.T) { testVirtualChurn(t, j) })
		t.Run(fmt.Sprint(version, "/unread"), func(t *testing.T) {
			for flag, note := range map[string]string{"-XX:+UseZGC": "ZGC and Shenandoah move", "-Djdk.trackAllThreads=false": "jdk.trackAllThreads off"} {
				if r := j.recordParked(t, "99", flag+" shop.Parked waits"); !strings.Contains(r.Summary, note) {
					t.Error(r.Summary)
				}
			}
		})
	}
}

func (j jdk) recordParked(t *testing.T, frequency, args string) testkit.Recording {
	t.Helper()
	return testkit.RecordEvents(t, append([]string{"-e", "parked", "-F", frequency, "--"}, j.command(strings.Fields(args)...)...)...)
}

// requireVirtualWaits holds the times against the program's clock, and the stacks with their lines against getStackTrace.
func requireVirtualWaits(t *testing.T, r testkit.Recording, reasons map[string]string) {
	t.Helper()
	all := r.Select(t, "parked")
	all.RequireComplete(t, 1)
	all.RequireShare(t, 1, `;shop\.Parked\.`)
	for function, reason := range reasons {
		all.RequireNear(t, testkit.Waited(t, r.Summary, function), 0.1, `;shop.Parked.`+function+`;(.*;)?\[`+reason+`\]$`)
	}
	ours := map[string]bool{}
	for _, sample := range labelled.Read(t, r).Samples {
		var chain strings.Builder
		for _, location := range slices.Backward(sample.Stack[1:]) {
			for _, line := range slices.Backward(location.Lines) {
				fmt.Fprintf(&chain, ";%s:%d", line.Function, line.Line)
			}
		}
		ours[chain.String()] = true
	}
	hidden := regexp.MustCompile(`;[^;]*(\$\$Lambda|Continuation\.yield|yieldContinuation)[^;]*`)
	theirs := regexp.MustCompile(`(?m)^chain (.*)$`).FindAllStringSubmatch(r.Summary, -1)
	if len(theirs) != 4*len(reasons) {
		t.Fatal(r.Summary)
	}
	for _, chain := range theirs {
		if want := hidden.ReplaceAllString(chain[1], ""); !ours[want] {
			t.Fatalf("no stack is %q:\n%s", want, all)
		}
	}
}

// The collector moves the threads many times a second, and their code is compiled and replaced meanwhile.
func testVirtualChurn(t *testing.T, j jdk) {
	all := j.recordParked(t, "1000", "-Xmn8m shop.Parked churn").Select(t, "parked")
	all.RequireComplete(t, 1)
	const left, right = `left(;shop.Parked.leftInner)?`, `right(;shop.Parked.rightInner){3}`
	napping := all.Matching(`Parked\.(left|right|nap)`)
	napping.RequireShare(t, 1, `^java;jdk.internal.vm.Continuation.enter;[^$]*\$.*;shop.Parked.lambda\$churn\$\d+;shop.Parked.(`+left+`|`+right+`);shop.Parked.nap;java.util.concurrent.locks.LockSupport.parkNanos;`)
	if share := float64(napping.Matching(`Parked\.right;`).Total()) / float64(napping.Total()); !(share > 0.2 && share < 0.5) {
		t.Errorf("right has %.2f of the naps, and not a third:\n%s", share, all)
	}
}
