// Stackweave collects stacks on x86-64 Linux.
package main

import (
	"os"

	"github.com/stackweave/stackweave/userspace/cli"
)

func main() {
	os.Exit(cli.Run(os.Args[1:]))
}
