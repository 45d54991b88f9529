// Package cli implements the stackweave command.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/ignored"
)

// debuginfodWait bounds how long a command waits for debug files to be downloaded.
const debuginfodWait = 30 * time.Second

// commands holds each subcommand's constructor. The file that implements one adds it.
var commands []func() *cobra.Command

// exitStatus passes on a child's status without a message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// version is set by the Makefile.
var version string

// commit names the source of this build.
func commit() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version // ends in the commit, unless it is a release's tag
	}
	return "unknown (built without version control information)"
}

func warn(text string) { fmt.Fprintln(os.Stderr, "stackweave: warning:", text) }

// Run runs the command line and returns its exit status.
func Run(args []string) int {
	ignored.Keep()
	root := &cobra.Command{
		Use:   "stackweave",
		Short: "Whole stacks of every program, without frame pointers",
		Long: "Stackweave shows where every program on an x86-64 Linux machine is, and how it got there: from the kernel,\n" +
			"through C, C++, Rust and Go, into Haskell, Python, Java, JavaScript, Ruby, PHP or Perl and back, with nothing\n" +
			"rebuilt or restarted.",
		Version:       commit(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		lines := strings.Split(err.Error(), "\n")
		for i, line := range lines {
			lines[i] = printable.String(strings.ReplaceAll(line, "\t", "    ")) // errors quote paths and names from outside
		}
		fmt.Fprintln(os.Stderr, "stackweave:", strings.Join(lines, "\n"))
		return 1
	}
	return 0
}
