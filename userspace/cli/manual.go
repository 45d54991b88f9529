package cli

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func init() { commands = append(commands, manualCommand) }

// manualCommand is for packaging. The page is made from the commands' own help, so it cannot fall behind them.
func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual",
		Short:  "Print the manual page",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			root := cmd.Root()
			var page bytes.Buffer
			fmt.Fprintf(&page, ".TH STACKWEAVE 1 \"\" \"stackweave %s\"\n.nh\n.ad l\n.SH NAME\nstackweave \\- %s\n", roff(root.Version), roff(root.Short))
			fmt.Fprintf(&page, ".SH SYNOPSIS\n.B stackweave\n.I command\n[flags]\n.SH DESCRIPTION\n%s\n.SH COMMANDS\n", roff(root.Long))
			for _, command := range root.Commands() {
				if command.IsAvailableCommand() {
					describeCommand(&page, command)
				}
			}
			page.WriteString(".SH FILES\n.TP\n.I /etc/stackweave/agent.yaml\nThe settings of stackweave.service.\n")
			page.WriteString(".TP\n.I /var/lib/stackweave\nThe agent's history.\n")
			page.WriteString(".SH SEE ALSO\n.BR perf (1),\nand the pages in /usr/share/doc/stackweave.\n")
			_, err := page.WriteTo(cmd.OutOrStdout())
			return err
		},
	}
}

func describeCommand(page *bytes.Buffer, command *cobra.Command) {
	about := command.Long
	if about == "" {
		about = command.Short + "."
	}
	fmt.Fprintf(page, ".SS %s\n%s\n", roff(command.UseLine()), roff(strings.TrimSpace(about)))
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		argument, usage := pflag.UnquoteUsage(flag)
		names := "--" + flag.Name
		if flag.Shorthand != "" {
			names = "-" + flag.Shorthand + ", " + names
		}
		if value := strings.Trim(flag.DefValue, "[]"); value != "" && value != "false" && value != "0" && value != "0s" {
			usage += " (default " + value + ")"
		}
		fmt.Fprintf(page, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(names), roff(argument), roff(usage))
	})
	if command.Example != "" {
		fmt.Fprintf(page, ".PP\n.nf\n%s\n.fi\n", roff(command.Example))
	}
}

// roff escapes text, whose lines could otherwise read as requests.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", "\n\\&", "…", "...").Replace(text)
}
