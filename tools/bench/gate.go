package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func init() { benchmarks["gate"] = benchGate }

// The fault that is planted in gofmt's printer. PLANTED=cpu or sleep turns it on, so both sides run one binary.
const (
	plantedSite  = "func (p *printer) writeString(pos token.Position, s string, isLit bool) {\n"
	plantedFault = `
var plantedFault, plantedSum = os.Getenv("PLANTED"), 0

//go:noinline
func planted(text string) {
	if plantedFault == "cpu" {
		for i := range 150 {
			plantedSum = plantedSum*31 + i + len(text)
		}
	} else if plantedFault == "sleep" && text == "switch" {
		syscall.Nanosleep(&syscall.Timespec{Nsec: 5e6}, nil)
	}
}
`
)

// benchGate counts the gate's alarms on short recordings of real programs: where nothing changed, and with a planted fault.
func benchGate(s *session) {
	goRoot := strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	gofmt, sources := s.plantedGofmt(goRoot), filepath.Join(goRoot, "src/go/types")
	format := func(fault string, count int) []string {
		return s.recordings("gofmt-"+fault, count, "env", "PLANTED="+fault, gofmt, "-l", sources)
	}
	plain, busy, sleepy := format("none", 15), format("cpu", 8), format("sleep", 8)
	pack := s.recordings("tar", 15, "tar", "-czf", s.path("packed"), "-C", goRoot, "src/go", "src/net")
	for _, c := range []gateCase{
		{"gofmt, unchanged", "cpu-clock", 1, plain, plain},
		{"tar and gzip, unchanged", "cpu-clock", 1, pack, pack},
		{"gofmt, unchanged", "off-cpu", 5, plain, plain},
		{"tar and gzip, unchanged", "off-cpu", 5, pack, pack},
		{"gofmt, planted loop", "cpu-clock", 1, busy, plain},
		{"gofmt, planted loop", "cpu-clock", 5, busy, plain},
		{"gofmt, planted sleep", "off-cpu", 5, sleepy, plain},
	} {
		s.countAlarms(c)
	}
}

func (s *session) plantedGofmt(goRoot string) string {
	printer := filepath.Join(goRoot, "src/go/printer/printer.go")
	text := string(must(os.ReadFile(printer)))
	if !strings.Contains(text, plantedSite) {
		check(errors.New("go/printer has changed: choose another place for the fault"))
	}
	text = strings.NewReplacer(plantedSite, plantedSite+"planted(s)\n", "import (\n", "import (\n\"syscall\"\n").Replace(text)
	check(os.WriteFile(s.path("printer.go"), []byte(text+plantedFault), 0o644))
	check(os.WriteFile(s.path("overlay.json"), must(json.Marshal(map[string]any{"Replace": map[string]string{printer: s.path("printer.go")}})), 0o644))
	return s.buildGo("gofmt", "-overlay", s.path("overlay.json"), "cmd/gofmt")
}

func (s *session) recordings(name string, count int, command ...string) (files []string) {
	run(exec.Command(command[0], command[1:]...)) // a first run that reads from the disk is not the same as the rest
	for i := range count {
		files = append(files, s.path(fmt.Sprintf("%s%d.pb.gz", name, i)))
		run(exec.Command(s.stackweave, append([]string{"record", "-F", "999", "-e", "cpu-clock,off-cpu", "-o", files[i], "--"}, command...)...))
	}
	return files
}

type gateCase struct {
	what, event string
	// runs is the number of recordings on each side of one comparison.
	runs       int
	now, bases []string
}

// countAlarms makes 100 distinct comparisons, none with one recording on both sides.
func (s *session) countAlarms(c gateCase) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(files, taken []string) []string {
		files = slices.DeleteFunc(slices.Clone(files), func(file string) bool { return slices.Contains(taken, file) })
		random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
		return slices.Sorted(slices.Values(files[:c.runs]))
	}
	var totals, growths []float64
	alarms, unjudged := 0, 0
	for tried := map[string]bool{}; len(tried) < 100; {
		now := draw(c.now, nil)
		args := append([]string{"report", "--fail-above=5%", "--json", "--symbolize=false", "-e", c.event}, now...)
		for _, base := range draw(c.bases, now) {
			args = append(args, "--base", base)
		}
		if tried[fmt.Sprint(args)] {
			continue
		}
		tried[fmt.Sprint(args)] = true
		event := s.gateOnce(args)
		if totals = append(totals, event.Total/float64(c.runs)); !event.Gate.Judged {
			unjudged++
		} else if len(event.Gate.Grown) > 0 {
			alarms++
		}
		if i := slices.IndexFunc(event.Gate.Grown, func(g gateGrowth) bool { return g.Function == "go/printer.planted" }); i >= 0 {
			growths = append(growths, 100*event.Gate.Grown[i].Share)
		}
	}
	fmt.Printf("%s, %s, %d against %d, about %.3g in each: %d alarms and %d not judged in 100", c.what, c.event, c.runs, c.runs, median(totals), alarms, unjudged)
	if len(growths) > 0 {
		fmt.Printf("; %d name the fault, at %.0f%%", len(growths), median(growths))
	}
	fmt.Println()
}

type gateGrowth struct {
	Function string
	Share    float64
}

type gatedEvent struct {
	Total float64
	Gate  struct {
		Judged bool
		Grown  []gateGrowth
	}
}

func (s *session) gateOnce(args []string) gatedEvent {
	cmd := exec.Command(s.stackweave, args...)
	text, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != 3 {
		check(err)
	}
	var answer struct{ Events []gatedEvent }
	check(json.Unmarshal(text, &answer))
	return answer.Events[0]
}
