//go:build matrix

package hotspot_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestMatrixJava(t *testing.T) {
	for _, version := range []int{8, 11, 21, 25} {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			j := newJDK(t, testkit.Conda(t, fmt.Sprint("java-", version), "javac"))
			if testJDK(t, j); version >= 21 {
				t.Run("virtual", func(t *testing.T) { testVirtualThreads(t, j) })
			}
		})
	}
}

func testVirtualThreads(t *testing.T, j jdk) {
	testkit.Run(t, j.tool("javac"), "-cp", j.classes, "-d", j.classes, "testdata/Virtual.java")
	profile, _ := j.record(t, "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,shop.*::*", "shop.Virtual")
	t.Log(profile.Matching(`\[incomplete`))
	profile.Matching(`shop\.Virtual`).RequireComplete(t, 0.98)
	const carrier = `^java;[^;\[]*clone3?;start_thread;.*;java\.util\.concurrent\.ForkJoinWorkerThread\.run;.*Continuation\.run;`
	profile.Matching(`Virtual\.fresh`).RequireShare(t, 0.97, carrier+`.*VirtualThread\.run;.*shop\.Virtual\.task;shop\.Virtual\.fresh`)
	profile.Matching(`Virtual\.resumed`).RequireShare(t, 0.97, carrier+`(\[parked frames\]|.*shop\.Virtual\.task)(;shop\.Virtual\.serve)+;shop\.Virtual\.resumed`)
}

// TestMatrixJavaAgreesWithJFR has both sample one run. They sample at different moments, so it compares the calls that
// they see: nearly all that one finds often, the other must find too.
func TestMatrixJavaAgreesWithJFR(t *testing.T) {
	j := newJDK(t, debian)
	for name, args := range map[string][]string{"javac": {"javac", "8", t.TempDir()}, "server": {"server", "3600"}} {
		t.Run(name, func(t *testing.T) {
			recording := filepath.Join(t.TempDir(), "run.jfr")
			flags := []string{"-XX:FlightRecorderOptions=stackdepth=1024", "-XX:StartFlightRecording=settings=profile,filename=" + recording, "shop.Real"}
			profile, _ := j.record(t, append(flags, args...)...)
			requireShown(t, profile)
			t.Log(profile.Matching(`\[incomplete`))
			ours, theirs := map[[2]string]int64{}, j.callsInRecording(t, recording)
			for stack, count := range profile {
				addCalls(ours, regexp.MustCompile(`[\w$]+(\.[\w$]+)+\.[\w$<>]+`).FindAllString(stack, -1), count)
			}
			var found, all int64
			for call, count := range theirs {
				if all += count; ours[call] > 0 {
					found += count
				}
			}
			if t.Logf("%d of the %d calls in JFR's stacks are in ours", found, all); all < 1000 || found < all*9/10 {
				t.Fail()
			}
		})
	}
}

func addCalls(calls map[[2]string]int64, rootFirst []string, count int64) {
	for i := 1; i < len(rootFirst); i++ {
		calls[[2]string{rootFirst[i-1], rootFirst[i]}] += count
	}
}

func (j jdk) callsInRecording(t *testing.T, path string) map[[2]string]int64 {
	text, _ := testkit.Run(t, j.tool("jfr"), "print", "--json", "--stack-depth", "1024", "--events", "jdk.ExecutionSample", path)
	type method struct {
		Name string
		Type struct{ Name string }
	}
	var printed struct {
		Recording struct {
			Events []struct {
				Values struct {
					StackTrace struct{ Frames []struct{ Method method } }
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(text), &printed); err != nil {
		t.Fatal(err)
	}
	calls := map[[2]string]int64{}
	for _, event := range printed.Recording.Events {
		var rootFirst []string
		for _, frame := range event.Values.StackTrace.Frames {
			if name := strings.ReplaceAll(frame.Method.Type.Name, "/", ".") + "." + frame.Method.Name; !isHidden.MatchString(name) {
				rootFirst = append([]string{name}, rootFirst...)
			}
		}
		addCalls(calls, rootFirst, 1)
	}
	return calls
}
