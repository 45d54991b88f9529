package cli

import (
	"bufio"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

func init() { commands = append(commands, listCommand) }

func listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list [PATTERN]",
		Short: "Show the events that this machine offers",
		Long: "List shows the events that record -e takes on this machine. PATTERN keeps those that contain it or match it.\n" +
			"With uprobe:PATH or usdt:PATH it shows what can be probed in that file.",
		Example: "  stackweave list\n  stackweave list 'sched:*'\n  stackweave list usdt:/usr/bin/python3",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pattern := strings.Join(args, "")
			offers, err := offersFor(cmd, pattern)
			if err != nil {
				return err
			}
			out, shown := bufio.NewWriter(cmd.OutOrStdout()), 0
			for _, offer := range offers {
				if matched, _ := path.Match(pattern, offer.Spelling); matched || pattern == offer.Description ||
					strings.Contains(offer.Spelling, pattern) {
					_, _ = fmt.Fprintf(out, "%-48s %s\n", printable.String(offer.Spelling), offer.Description)
					shown++
				}
			}
			if shown == 0 {
				return fmt.Errorf("no event matches %q", pattern)
			}
			return out.Flush()
		},
	}
}

func offersFor(cmd *cobra.Command, pattern string) ([]trigger.Offer, error) {
	if parts := strings.Split(pattern, ":"); len(parts) > 1 && (parts[0] == "uprobe" || parts[0] == "usdt") {
		return trigger.Probes(parts[1])
	}
	offers := trigger.Offers()
	tracepoints, err := trigger.Tracepoints()
	if err != nil {
		cmd.PrintErrln("stackweave: tracepoints are left out:", err)
	}
	for _, name := range tracepoints {
		offers = append(offers, trigger.Offer{Spelling: name, Description: "tracepoint"})
	}
	return offers, nil
}
