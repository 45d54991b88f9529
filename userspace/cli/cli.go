// Package cli implements the stackweave command.
package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// commands holds each subcommand's constructor. The file that implements one adds it.
var commands []func() *cobra.Command

// exitStatus passes on a child's status without a message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Run runs the command line and returns its exit status.
func Run(args []string) int {
	root := &cobra.Command{
		Use:           "stackweave",
		Short:         "Whole stacks of every program, without frame pointers",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	root.SetArgs(args)
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "stackweave:", err)
		return 1
	}
	return 0
}
