package collector_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/export"
)

// This profiles a command and its descendants, and writes folded stacks. It needs root.
func Example() {
	command := exec.Command("sh", "-c", "seq 2000000 | sort -r >/dev/null")
	recording, err := collector.Start(collector.Options{Command: command, Frequency: 499})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = recording.Close() }()
	if err := command.Wait(); err != nil {
		log.Print(err)
	}

	profile := recording.Flush()
	fmt.Fprintln(os.Stderr, recording.Stats().Samples, "samples")
	if err := export.Write(os.Stdout, export.Folded, profile, export.Options{}); err != nil {
		log.Print(err)
	}
}
