package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/collector"
)

func addHaskellFlags(cmd *cobra.Command, options *collector.HaskellOptions) {
	flags := cmd.Flags()
	flags.Func("haskell", "show a Haskell profiling build by `KIND` of stack: ccs (cost centres, the default) or stg", func(kind string) error {
		if options.STG = kind == "stg"; !options.STG && kind != "ccs" {
			return errors.New("want stg or ccs")
		}
		return nil
	})
	flags.BoolVar(&options.Plumbing, "haskell-plumbing", false, "keep update frames and the Haskell runtime's other frames")
}
