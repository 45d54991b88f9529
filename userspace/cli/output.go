package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

// outputs is the files that a command writes its profile to.
type outputs struct {
	paths   []string
	options export.Options
	targets []outputTarget
}

type outputTarget struct {
	format export.Format
	// file is nil for standard output.
	file *export.File
}

// addFlags adds -o and --select.
func (o *outputs) addFlags(cmd *cobra.Command, defaults ...string) {
	cmd.Flags().StringArrayVarP(&o.paths, "output", "o", defaults,
		"write `FILE`: .html, .svg, .folded, .pb.gz, .pprof or .speedscope.json, or - for folded on standard output (repeatable)")
	cmd.Flags().StringVar(&o.options.Event, "select", "", "the `EVENT` for .folded and .svg, which hold only one")
}

// prepare refuses now what could not be written later. Call close whatever it returns.
func (o *outputs) prepare(events []string) error {
	for _, path := range o.paths {
		target, err := outputTarget{format: export.Folded}, error(nil)
		if path != "-" {
			target.format, err = export.FormatOf(path)
		}
		if err == nil {
			err = target.format.Check(events, o.options)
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
	return nil
}

// write writes every file, even if one fails.
func (o *outputs) write(p *stack.Profile) (err error) {
	for _, target := range o.targets {
		write := func(w io.Writer) error { return export.Write(w, target.format, p, o.options) }
		if target.file == nil {
			err = errors.Join(err, write(os.Stdout))
		} else {
			err = errors.Join(err, target.file.Replace(write))
		}
	}
	return err
}

func (o *outputs) close() {
	for _, target := range o.targets {
		if target.file != nil {
			_ = target.file.Close()
		}
	}
}
