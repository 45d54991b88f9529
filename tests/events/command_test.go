package events

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestTraceAsText(t *testing.T) {
	testkit.NeedRoot(t)
	known := buildKnown(t)
	text, _ := testkit.Run(t, testkit.Stackweave(t), "record", "--trace", "-e", "uprobe:"+known+":probed", "--", known, "calls", "8")
	event := regexp.MustCompile(`(?m)^\d\d:\d\d:\d\d\.\d{6} known \d+/\d+ .*\n\tprobed\n\t(left|right)\n\tcalls\n\tmain\n(\t.*\n)*\t_start\n\n`)
	var callers []string
	for _, match := range event.FindAllStringSubmatch(text, -1) {
		callers = append(callers, match[1])
	}
	if strings.Join(callers, " ") != "right left left left right left left left" {
		t.Errorf("the trace is:\n%s", text)
	}
}

// The offsets stand for time spent suspended, which the monotonic clock leaves out, and for a restored container.
func TestTraceAsJSONInATimeNamespace(t *testing.T) {
	testkit.NeedRoot(t)
	known, start := buildKnown(t), time.Now()
	text, _ := testkit.Run(t, "unshare", "-T", "--monotonic", "3600", "--boottime", "7200", "-f",
		testkit.Stackweave(t), "record", "--trace", "--json", "-e", "off-cpu", "--min-block", "40ms", "--", known, "sleeps", "10")
	naps, last := 0, start
	for line := range strings.Lines(text) {
		var event struct {
			Time     time.Time
			Value    time.Duration
			Process  string
			PID, TID int
			Stack    []struct{ Function string }
		}
		if json.Unmarshal([]byte(line), &event) != nil || !slices.Contains(event.Stack, struct{ Function string }{"nap"}) {
			continue
		}
		if event.Time.Before(last) || event.Time.After(time.Now()) || event.Process != "known" || event.TID != event.PID {
			t.Errorf("after one at %v: %s", last, line)
		}
		naps, last = naps+1, event.Time.Add(event.Value)
	}
	if naps != 10 {
		t.Errorf("%d naps in:\n%s", naps, text)
	}
}

func TestEachEventHasItsUnit(t *testing.T) {
	known := buildKnown(t)
	probe := "uprobe:" + known + ":probed"
	r := testkit.RecordEvents(t, "-e", "page-faults,off-cpu", "-e", probe, "--weight", "arg1", "--", known, "calls", "4")
	parsed := testkit.ReadPprof(t, r.Path)
	var types []string
	for _, sampleType := range parsed.SampleType {
		types = append(types, sampleType.Type+" "+sampleType.Unit)
	}
	testkit.RequireText(t, strings.Join(types, "\n"), "page-faults count", "off-cpu nanoseconds", probe+" bytes")
	r.Select(t, probe).RequireTotal(t, 103, `;probed$`)
}

func TestMistakesAreExplained(t *testing.T) {
	testkit.NeedRoot(t)
	known := buildKnown(t)
	for arguments, want := range map[string][]string{
		"-e page-fualts":                        {"did you mean page-faults"},
		"-e syscalls:sys_enter_wirte":           {"did you mean", "syscalls:sys_enter_write"},
		"-e uprobe:" + known + ":probd":         {"no function probd in " + known, "probed"},
		"-e uprobe:/no/such/file:main":          {"/no/such/file"},
		"-e usdt:" + known + ":shop:sail":       {known, "shop:sale"},
		"-e cpu-clock --weight arg1":            {"needs an event with arguments"},
		"--min-block 1ms":                       {"off-cpu"},
		"-e page-faults,off-cpu -o both.folded": {"which", "--select", "page-faults", "off-cpu"},
	} {
		testkit.RequireText(t, refusal(t, slices.Concat([]string{"record"}, strings.Fields(arguments), []string{"--", "true"})...), want...)
	}
}

func TestHardwareEventWorksOrSaysWhatDoes(t *testing.T) {
	testkit.NeedRoot(t)
	known := buildKnown(t)
	if offers, _ := testkit.Run(t, testkit.Stackweave(t), "list"); strings.Contains(offers, "\ncycles ") {
		all, _ := testkit.Record(t, "-e", "cycles:u", "-F", "999", "--", known, "burn", "300")
		all.RequireShare(t, 0.8, inMain+`burn`)
		return
	}
	for _, event := range []string{"cycles", "cache-misses:u", "r01c2"} {
		testkit.RequireText(t, refusal(t, "record", "-e", event, "--", "true"), "PMU", "cpu-clock")
	}
}

func TestListAndDoctor(t *testing.T) {
	testkit.NeedRoot(t)
	known, stackweave := buildKnown(t), testkit.Stackweave(t)
	text, _ := testkit.Run(t, stackweave, "list")
	testkit.RequireText(t, text, "cpu-clock ", "off-cpu ", "wall ", "sched:sched_switch ", "uprobe:PATH:SYMBOL ")
	text, _ = testkit.Run(t, stackweave, "list", "usdt:"+known)
	testkit.RequireText(t, text, "usdt:"+known+":shop:sale ")
	text, _ = testkit.Run(t, stackweave, "doctor")
	testkit.RequireText(t, text, "can record")
	output, err := testkit.Command(t, "setpriv", "--bounding-set=-all", "--inh-caps=-all", stackweave, "doctor").Output()
	if testkit.RequireText(t, string(output), "FAIL", "missing CAP_BPF and CAP_PERFMON"); err == nil {
		t.Error("doctor is content without capabilities")
	}
}
