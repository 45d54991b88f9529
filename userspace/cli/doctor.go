package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/internal/doctor"
)

func init() { commands = append(commands, doctorCommand) }

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what works on this machine, and how to mend what doesn't",
		Long:  "Doctor tries each privilege and kernel feature. Its exit status is 1 if one that the walk in the kernel needs is missing.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (status error) {
			text, verdict := "", "Stackweave can record on this machine."
			for _, finding := range doctor.Examine() {
				mark := "ok"
				if finding.Remedy != "" {
					mark = "no"
					if finding.Essential {
						mark, verdict, status = "FAIL", "Stackweave cannot walk stacks in the kernel until each FAIL is mended.", exitStatus(1)
					}
				}
				text += fmt.Sprintf("%-5s %-18s %s\n", mark, finding.Subject, finding.State)
				if finding.Remedy != "" {
					text += fmt.Sprintf("%-24s %s\n", "", finding.Remedy)
				}
			}
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s\n", text, verdict); err != nil {
				return err
			}
			return status
		},
	}
}
