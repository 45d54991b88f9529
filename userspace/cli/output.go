package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/filter"
	"github.com/stackweave/stackweave/userspace/internal/timeline"
	"github.com/stackweave/stackweave/userspace/stack"
)

// outputs is the files that a command writes its profile to, and what it prints of it.
type outputs struct {
	paths   []string
	options export.Options
	view    view
	// defaultEvent is the one that the profile will name, for the formats that hold one event.
	defaultEvent  string
	focus, ignore string
	labels        []string
	filter        filter.Filter

	flags   *pflag.FlagSet
	targets []outputTarget
}

type outputTarget struct {
	format export.Format
	// file is nil for standard output.
	file *export.File
}

// addFlags adds -o, --select, the filters and the view's flags.
func (o *outputs) addFlags(cmd *cobra.Command, defaults ...string) {
	o.flags = cmd.Flags()
	o.flags.StringArrayVarP(&o.paths, "output", "o", defaults,
		"write `FILE`: .html, .svg, .folded, .pb.gz, .pprof or .speedscope.json; a timeline as .timeline.html, .trace.json or "+
			".firefox.json; or - for folded on standard output (repeatable)")
	o.flags.StringVar(&o.options.Event, "select", "", "the `EVENT` for .folded and .svg, which hold only one")
	o.flags.StringVar(&o.focus, "focus", "", "keep only the stacks with a function, source file or object that matches `REGEX`")
	o.flags.StringVar(&o.ignore, "ignore", "", "drop the stacks with a function, source file or object that matches `REGEX`")
	o.flags.StringArrayVar(&o.labels, "label", nil, "keep only the samples with a label `NAME=VALUE`; also !=, =~REGEX and !~REGEX (repeatable)")
	o.flags.BoolVar(&o.filter.HideKernel, "hide-kernel", false, "give the kernel's time to the user frame that entered it")
	o.flags.StringVar(&o.options.SourceDir, "embed-source", "", "put the lines with samples from the source files below `DIR` into the .html page")
	o.view.addFlags(cmd)
}

// asksForView reports whether a view is to be printed even beside files.
func (o *outputs) asksForView() bool { return o.flags.Changed("top") || o.view.list != "" }

// wantsProfile reports whether anything is to be written or printed.
func (o *outputs) wantsProfile() bool { return len(o.paths) > 0 || o.asksForView() }

// wantsTimeline reports whether an output needs the times of samples.
func (o *outputs) wantsTimeline() bool {
	return slices.ContainsFunc(o.paths, func(path string) bool {
		format, _ := export.FormatOf(path)
		return format.IsTimeline()
	})
}

// prints reports whether anything goes to standard output.
func (o *outputs) prints() bool { return slices.Contains(o.paths, "-") || o.asksForView() }

// needsThreads reports whether a filter could keep nothing unless threads are kept apart.
func (o *outputs) needsThreads() bool {
	return slices.ContainsFunc(o.labels, func(label string) bool { return filter.LabelIn(label) == "thread" })
}

// prepare refuses now what could not be written later. Call close whatever it returns.
func (o *outputs) prepare(events []string) (err error) {
	if o.filter, err = filter.New(o.focus, o.ignore, o.filter.HideKernel); err != nil {
		return fmt.Errorf("--%w", err)
	}
	if o.filter.Labels, err = filter.NewLabels(o.labels); err != nil {
		return fmt.Errorf("--%w", err)
	}
	if err := o.view.prepare(); err != nil {
		return err
	}
	if dir := o.options.SourceDir; dir != "" {
		if err := checkDirectories("--embed-source", []string{dir}); err != nil {
			return err
		}
	}
	options := o.options
	options.Event = cmp.Or(options.Event, o.defaultEvent)
	for _, path := range o.paths {
		target, err := outputTarget{format: export.Folded}, error(nil)
		if path != "-" {
			target.format, err = export.FormatOf(path)
		}
		if err == nil {
			err = target.format.Check(events, options)
		}
		if errors.Is(err, export.ErrWhichEvent) {
			return fmt.Errorf("write %s: %w: which one? Choose with --select EVENT, or write .html or .pb.gz, which hold all", path, err)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
		if path != "-" {
			if target.file, err = export.Prepare(path); err != nil {
				return err
			}
		}
		o.targets = append(o.targets, target)
	}
	isPage := func(target outputTarget) bool {
		return target.format == export.HTML || target.format == export.TimelinePage
	}
	if options.SourceDir != "" && !slices.ContainsFunc(o.targets, isPage) {
		return errors.New("--embed-source is for a page: give -o FILE.html")
	}
	return nil
}

func checkDirectories(flag string, paths []string) error {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			return fmt.Errorf("%s: %s is not a directory", flag, path)
		}
	}
	return nil
}

// write writes the files, and prints the view if it was asked for.
func (o *outputs) write(p *stack.Profile) error {
	err := o.writeFiles(p)
	if !o.asksForView() {
		return err
	}
	s, viewErr := o.view.summarize(p, o.options, o.filter)
	if viewErr == nil {
		viewErr = s.print(os.Stdout)
	}
	return errors.Join(err, viewErr)
}

// writeFiles writes every file, even if one fails.
func (o *outputs) writeFiles(all *stack.Profile) (err error) {
	if len(o.targets) == 0 {
		return nil
	}
	p, options := o.filter.Apply(all), o.options
	options.Base = o.filter.Apply(options.Base)
	if p != all {
		p.Timeline = timeline.Filter(all.Timeline, o.filter)
	}
	if len(p.Samples) == 0 && len(all.Samples) > 0 {
		warn("the filters keep no samples")
	}
	for _, target := range o.targets {
		write := func(w io.Writer) error { return export.Write(w, target.format, p, options) }
		if target.file == nil {
			err = errors.Join(err, write(os.Stdout))
		} else {
			err = errors.Join(err, target.file.Replace(write))
		}
	}
	return err
}

func (o *outputs) printWritten() {
	for _, path := range o.paths {
		if path != "-" {
			fmt.Fprintln(os.Stderr, "wrote", printable.String(path))
		}
	}
}

func (o *outputs) close() {
	for _, target := range o.targets {
		if target.file != nil {
			_ = target.file.Close()
		}
	}
}
