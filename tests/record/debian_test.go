package record_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

// firstFrames are the frames that a whole stack can begin with. A process in exec or exit has only kernel frames.
const firstFrames = `^[^;]+;(_start|_dl_start_user|(__)?clone3?|[^;]+_\[k\]|[^;]+\+0x\w+)(;|$)`

func debianWorkloads(t *testing.T) map[string]string {
	loop := "for i in $(seq %d); do %s -O2 -c testdata/cases.c -o /dev/null; done"
	return map[string]string{
		"gcc":     fmt.Sprintf(loop, 12, testkit.Need(t, "gcc")),
		"clang":   fmt.Sprintf(loop, 12, testkit.Need(t, "clang-16")),
		"python3": testkit.Need(t, "/usr/bin/python3") + ` -c 'import json, re; [re.sub(r"\d", "x", json.dumps(list(range(999)))) for _ in range(3000)]'`,
		"openssl": testkit.Need(t, "openssl") + " speed -seconds 1 -bytes 1024 sha512 rsa2048 >/dev/null 2>&1",
		"xz":      "head -c 5000000 $(gcc -print-prog-name=cc1) | " + testkit.Need(t, "xz") + " -T2 --block-size=1M >/dev/null",
	}
}

// cpuTime adds up what bash's "times" wrote.
func cpuTime(t *testing.T, path string) (total time.Duration) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, field := range regexp.MustCompile(`\d+m[\d.]+s`).FindAllString(string(text), -1) {
		part, _ := time.ParseDuration(field)
		total += part
	}
	return total
}

func TestDebianProgramsAreWholeFromCold(t *testing.T) {
	const frequency = 499
	for name, script := range debianWorkloads(t) {
		t.Run(name, func(t *testing.T) {
			// Where other work shares the CPU, how many ticks fall to a program is a matter of chance.
			var samples int64
			var implied float64
			for range 4 {
				times := filepath.Join(t.TempDir(), "times")
				profile, summary := testkit.Record(t, "-F", strconv.Itoa(frequency), "--", "bash", "-c", script+"; LC_ALL=C; times >"+times)
				profile.RequireComplete(t, 0.99)
				profile.RequireShare(t, 0.99, firstFrames)
				samples, implied = samples+profile.Total(), implied+cpuTime(t, times).Seconds()*frequency
				if t.Logf("%s%d of %.0f samples", summary, samples, implied); float64(samples) >= 0.97*implied {
					return
				}
			}
			t.Error("there are fewer samples than the CPU time implies")
		})
	}
}

func TestTheTwoWalkersAgree(t *testing.T) {
	t.Setenv("STACKWEAVE_COMPARE_WALKERS", "1")
	workloads := debianWorkloads(t)
	_, summary := testkit.Record(t, "-F", "999", "--", "bash", "-c", workloads["gcc"]+";"+workloads["clang"]+";"+workloads["python3"])
	if differ, compared := testkit.WalkersDiffer(t, summary); compared < 500 || differ > compared/1000 {
		t.Error(summary)
	}
}
