package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

func init() { commands = append(commands, reportCommand) }

type report struct {
	outputs
	top       topOptions
	basePaths []string
	symbolize bool
	debugDirs []string
}

func reportCommand() *cobra.Command {
	var r report
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Print a saved profile's top functions, convert it, or compare it with another",
		Long: "Report adds up pprof and folded files (- is standard input) and prints the top functions.\n" +
			"With -o it writes another format instead, and with --base it shows the difference.",
		Example: "  stackweave report cpu.pb.gz\n  stackweave report a.folded b.folded -o both.html\n" +
			"  stackweave report after.pb.gz --base before.pb.gz -o difference.html",
		RunE: r.run,
	}
	r.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&r.options.Event, "event", "e", "", "the `EVENT` to show; the same as --select")
	flags.StringArrayVar(&r.basePaths, "base", nil, "show the difference from `FILE` (repeatable)")
	flags.IntVarP(&r.top.count, "top", "n", 20, "print `N` functions, or all if 0")
	flags.StringVar(&r.top.order, "sort", "self", "order the functions by `COLUMN`: self or total")
	flags.BoolVar(&r.symbolize, "symbolize", true, "look again for the names and lines that a pprof file lacks")
	flags.StringArrayVar(&r.debugDirs, "debug-dir", nil, "also look for debug files in `DIR` (repeatable)")
	return cmd
}

func (r *report) run(cmd *cobra.Command, paths []string) error {
	switch {
	case len(paths) == 0:
		return errors.New("report needs a pprof or folded file, such as record -o cpu.pb.gz writes")
	case r.top.order != "self" && r.top.order != "total":
		return fmt.Errorf("--sort is self or total, not %q", r.top.order)
	case r.top.count < 0:
		return errors.New("--top cannot be negative")
	}
	profile, err := r.load(cmd, paths)
	if err != nil {
		return err
	}
	events := stacktable.Events(profile.Types)
	if err := export.Pprof.Check(events, r.options); err != nil {
		return err
	}
	defer r.close()
	if err := r.prepare(events); err != nil {
		return err
	}
	if len(r.paths) == 0 || cmd.Flags().Changed("top") {
		if err := printTop(cmd.OutOrStdout(), profile, r.options, r.top); err != nil {
			return err
		}
	}
	return r.write(profile)
}

// load returns the sum of some files, and sets the base and the title.
func (r *report) load(cmd *cobra.Command, paths []string) (*stack.Profile, error) {
	all := slices.Concat(paths, r.basePaths)
	profiles := make([]*stack.Profile, len(all))
	for i, path := range all {
		var err error
		if profiles[i], err = readProfile(path); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		if len(profiles[i].Samples) == 0 {
			cmd.PrintErrf("stackweave: warning: %s has no samples\n", printable.String(path))
		}
	}
	if r.symbolize {
		if improved := r.symbolizeAgain(profiles); improved > 0 || len(r.debugDirs) > 0 {
			cmd.PrintErrf("stackweave: %d addresses gained a name or a line\n", improved)
		}
	}
	if err := nameFoldedEvents(profiles, r.options.Event); err != nil {
		return nil, err
	}
	r.options.Title = strings.Join(paths, ", ")
	sum := sumProfiles(profiles[:len(paths)])
	if len(r.basePaths) > 0 {
		r.options.Base = sumProfiles(profiles[len(paths):])
		r.options.Title += " against " + strings.Join(r.basePaths, ", ")
	} else {
		r.options.Base = takeBase(sum)
	}
	return sum, nil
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

func sumProfiles(profiles []*stack.Profile) *stack.Profile {
	if len(profiles) == 1 {
		return profiles[0]
	}
	return export.Merge(profiles...)
}

func (r *report) symbolizeAgain(profiles []*stack.Profile) (improved int) {
	options := symbolize.Options{DebugDirs: r.debugDirs, Debuginfod: symbolize.NewDebuginfod(30 * time.Second)}
	defer options.Debuginfod.Close()
	for _, profile := range profiles {
		improved += symbolize.Again(profile, options)
	}
	return improved
}

// nameFoldedEvents gives the folded files, which don't say what they count, the chosen event or that of the others.
func nameFoldedEvents(profiles []*stack.Profile, chosen string) error {
	unnamed := stack.SampleType{Event: "samples", Unit: "samples"}
	var folded []*stack.Profile
	var types []stack.SampleType
	for _, profile := range profiles {
		if len(profile.Types) == 1 && profile.Types[0] == unnamed {
			folded = append(folded, profile)
			continue
		}
		for _, t := range profile.Types {
			if (chosen == "" || t.Event == chosen) && stacktable.Find(types, t) < 0 {
				types = append(types, t)
			}
		}
	}
	name := stack.SampleType{Event: cmp.Or(chosen, unnamed.Event), Unit: unnamed.Unit}
	switch {
	case len(types) > 1 && len(folded) > 0:
		return fmt.Errorf("a folded file does not say which of %s it counts: choose with --select EVENT", stacktable.List(stacktable.Events(types)))
	case len(types) > 0:
		name = types[0]
	case chosen == "off-cpu" || chosen == "wall":
		name.Unit = "nanoseconds"
	}
	for _, profile := range folded {
		profile.Types[0] = name
	}
	return nil
}
