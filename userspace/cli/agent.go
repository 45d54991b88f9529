package cli

import (
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/internal/agent"
)

func init() { commands = append(commands, agentCommand) }

func agentCommand() *cobra.Command {
	options := &agent.Options{Version: commit()}
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Profile this machine continuously, with a history and a page",
		Long: "Agent samples every process that it can see, keeps a history on disk, and serves it over HTTP: as a page, as\n" +
			"profiles of any range, and to \"go tool pprof\". It can push to Pyroscope, Parca and OTLP receivers as well.",
		Example: "  stackweave agent\n" +
			"  stackweave agent -e off-cpu --pyroscope http://localhost:4040\n" +
			"  curl 'http://127.0.0.1:7171/api/v1/profile?from=-1h&format=folded&label=comm=postgres'",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := log.New(os.Stderr, "stackweave: ", 0)
			warnings, err := options.ReadConfig(cmd.Flags())
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				logger.Print("warning: ", warning)
			}
			// Neither a closed terminal nor a closed log may cost the unfinished interval.
			signal.Ignore(syscall.SIGPIPE)
			ctx, stop := untilSignal(cmd.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
			defer stop()
			return agent.Run(ctx, options, logger)
		},
	}
	options.AddFlags(cmd.Flags())
	return cmd
}
