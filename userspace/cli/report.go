package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/excerpt"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

func init() { commands = append(commands, reportCommand) }

type report struct {
	outputs
	json      bool
	root      string
	failAbove percentage
	basePaths []string
	symbolize bool
	debugDirs []string
	timeline  timelineFlags
}

func reportCommand() *cobra.Command {
	var r report
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Print a saved profile's top functions, convert it, or compare it with another",
		Long: "Report adds up pprof files, folded files, timelines and JSON traces (- is standard input) and prints the top functions.\n" +
			"With -o it writes another format instead, and with --base it shows the difference.",
		Example: "  stackweave report cpu.pb.gz\n  stackweave report a.folded b.folded -o both.html\n" +
			"  stackweave report after.pb.gz --base before.pb.gz -o difference.html\n" +
			"  stackweave report after.pb.gz --base before.pb.gz --fail-above 5%\n  stackweave report cpu.pb.gz --list parse\n" +
			"  stackweave report slow.trace.json --waits\n  stackweave report slow.trace.json --from 2s --to 2.5s -o part.html",
		RunE: r.run,
	}
	r.addFlags(cmd)
	r.timeline.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&r.options.Event, "event", "e", "", "the `EVENT` to show; the same as --select")
	flags.StringArrayVar(&r.basePaths, "base", nil, "show the difference from `FILE` (repeatable)")
	flags.Var(&r.failAbove, "fail-above", "exit 3 if a function's share grew from the base's by more than `POINTS`, such as 5%, and more than noise")
	flags.BoolVar(&r.json, "json", false, "print the table, the listing or the waits as JSON")
	flags.StringVar(&r.root, "root", "auto", "say `WHAT` begins a folded line: process, function or auto")
	flags.BoolVar(&r.symbolize, "symbolize", true, "look again for the names and lines that a pprof file lacks")
	flags.StringArrayVar(&r.debugDirs, "debug-dir", nil, "look for debug files in `DIR` too (repeatable)")
	return cmd
}

func (r *report) run(cmd *cobra.Command, paths []string) error {
	if err := r.check(cmd, paths); err != nil {
		return err
	}
	r.timeline.byThread = r.timeline.byThread || r.needsThreads()
	in, err := r.load(cmd, paths)
	if err != nil {
		return err
	}
	events := stacktable.Events(in.sum.Types)
	// Pprof holds any events, so this only refuses an --event that the profile lacks.
	if err := export.Pprof.Check(events, r.options); err != nil {
		return err
	}
	gated := cmd.Flags().Changed("fail-above")
	if gated && r.options.Base == nil {
		return errors.New("--fail-above needs a profile to compare with: give --base FILE")
	}
	if r.wantsTimeline() && in.sum.Timeline == nil {
		return errors.New("a timeline can be made only from one timeline, or one file of record --trace=json: others have no times")
	}
	defer r.close()
	r.defaultEvent = in.sum.DefaultEvent
	if err := r.prepare(events); err != nil {
		return err
	}
	if r.timeline.waits {
		return r.printWaits(cmd, in.sum)
	}
	table := len(r.paths) == 0 || r.asksForView()
	if !table && !r.json && !gated {
		return r.writeFiles(in.sum)
	}
	s, err := r.view.summarize(in.sum, r.options, r.filter)
	if err == nil && gated {
		err = r.judge(s, in)
	}
	if err == nil {
		err = r.print(cmd, s, table, gated)
	}
	if err == nil {
		err = r.writeFiles(in.sum)
	}
	if err == nil && s.failsGate() {
		return gateFailed
	}
	return err
}

func (r *report) check(cmd *cobra.Command, paths []string) error {
	switch {
	case len(paths) == 0:
		return errors.New("report needs a pprof or folded file, such as record -o cpu.pb.gz writes")
	case r.root != "auto" && r.root != "process" && r.root != "function":
		return fmt.Errorf("--root is auto, process or function, not %q", r.root)
	case slices.Contains(r.paths, "-") && (r.json || cmd.Flags().Changed("fail-above")):
		return errors.New("-o - cannot share standard output with --json or --fail-above: write a .folded file")
	case r.timeline.waits && (len(r.paths) > 0 || len(r.basePaths) > 0 || r.view.list != ""):
		return errors.New("--waits cannot be used with -o, --base or --list")
	}
	return nil
}

func (r *report) print(cmd *cobra.Command, s summary, table, gated bool) (err error) {
	verdicts := cmd.OutOrStdout()
	if r.json {
		verdicts, err = io.Discard, printJSON(cmd.OutOrStdout(), s)
	} else if table {
		err = s.print(cmd.OutOrStdout())
	}
	if err == nil && gated {
		err = r.printVerdicts(verdicts, cmd.ErrOrStderr(), s)
	}
	return err
}

// inputs is the files that were read, one profile for each, and the sum of those that are not the base.
type inputs struct {
	runs, baseRuns []*stack.Profile
	sum            *stack.Profile
}

// load reads the files, and sets the base and the title.
func (r *report) load(cmd *cobra.Command, paths []string) (in inputs, err error) {
	all := slices.Concat(paths, r.basePaths)
	profiles := make([]*stack.Profile, len(all))
	for i, path := range all {
		if profiles[i], err = readProfile(path); err != nil {
			return in, fmt.Errorf("read %s: %w", path, err)
		}
		if profiles[i], err = r.timeline.narrow(cmd, profiles[i], i >= len(paths)); err != nil {
			return in, fmt.Errorf("%s: %w", printable.String(path), err)
		}
		if len(profiles[i].Samples) == 0 {
			cmd.PrintErrf("stackweave: warning: %s has no samples\n", printable.String(path))
		}
	}
	for _, note := range nameDeferred(profiles, all) {
		cmd.PrintErrf("stackweave: warning: %s\n", printable.String(note))
	}
	if r.symbolize {
		if improved := r.symbolizeAgain(profiles); improved > 0 || len(r.debugDirs) > 0 {
			cmd.PrintErrf("stackweave: %d addresses gained a name or a line\n", improved)
		}
	}
	settleRoots(profiles, r.root)
	if err := nameFoldedEvents(profiles, r.options.Event); err != nil {
		return in, err
	}
	in.runs, in.baseRuns = profiles[:len(paths)], profiles[len(paths):]
	if len(r.basePaths) == 0 {
		for _, profile := range in.runs {
			if base := takeBase(profile); base != nil {
				in.baseRuns = append(in.baseRuns, base)
			}
		}
	}
	if err := checkSums(in.runs, in.baseRuns); err != nil {
		return in, err
	}
	r.options.Title = strings.Join(paths, ", ")
	if len(r.basePaths) > 0 {
		r.options.Title += " against " + strings.Join(r.basePaths, ", ")
	}
	if in.sum = sumProfiles(in.runs); len(in.baseRuns) > 0 {
		r.options.Base = sumProfiles(in.baseRuns)
	}
	return in, nil
}

// takeBase removes the base from a difference that was saved as pprof, where it is labelled and negative.
// It returns nil for any other profile.
func takeBase(p *stack.Profile) *stack.Profile {
	base := &stack.Profile{Types: p.Types}
	p.Samples = slices.DeleteFunc(p.Samples, func(sample stack.Sample) bool {
		if sample.Labels["pprof::base"] != "true" {
			return false
		}
		for i := range sample.Values {
			sample.Values[i] = -sample.Values[i]
		}
		base.Samples = append(base.Samples, sample)
		return true
	})
	if len(base.Samples) == 0 {
		return nil
	}
	return base
}

func readProfile(path string) (profile *stack.Profile, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err == nil {
			defer func() { _ = file.Close() }()
		}
	}
	if err == nil {
		profile, err = export.Read(file)
	}
	if cause, ok := errors.AsType[*os.PathError](err); ok {
		err = cause.Err
	}
	return profile, err
}

// nameDeferred names the files of an agent's history from the excerpts beside them.
func nameDeferred(profiles []*stack.Profile, paths []string) (notes []string) {
	beside := map[string][]*stack.Profile{}
	for i, path := range paths {
		directory := filepath.Join(filepath.Dir(path), excerpt.Directory)
		beside[directory] = append(beside[directory], profiles[i])
	}
	for directory, profiles := range beside {
		namer := excerpt.Namer{Open: func(id string) (*os.File, error) { return proc.OpenRegular(filepath.Join(directory, id)) }}
		notes = append(notes, namer.NameProfiles(profiles...)...)
	}
	return notes
}

func sumProfiles(profiles []*stack.Profile) *stack.Profile {
	if len(profiles) == 1 {
		return profiles[0]
	}
	sum := export.Merge(profiles...)
	sum.DefaultEvent = profiles[0].DefaultEvent
	return sum
}

func (r *report) symbolizeAgain(profiles []*stack.Profile) (improved int) {
	options := symbolize.Options{DebugDirs: r.debugDirs, Debuginfod: symbolize.NewDebuginfod(debuginfodWait)}
	defer options.Debuginfod.Close()
	for _, profile := range profiles {
		if profile.Timeline == nil { // its frames have no addresses
			improved += symbolize.Again(profile, options)
		}
	}
	return improved
}
