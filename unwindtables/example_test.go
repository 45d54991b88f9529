package unwindtables_test

import (
	"fmt"
	"log"
	"os"

	"github.com/stackweave/stackweave/unwindtables"
)

// This compiles the table of the running program, and looks up the first instruction of a function, where the
// return address is on top of the stack.
func Example() {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = program.Close() }()
	info, err := program.Stat()
	if err != nil {
		log.Fatal(err)
	}
	file, err := unwindtables.Open(program, info.Size())
	if err != nil {
		log.Fatal(err)
	}
	table, err := file.Compile()
	if err != nil {
		log.Fatal(err)
	}
	for start := range file.Functions() {
		if rule := table.Lookup(start); rule.Kind == unwindtables.RuleSP {
			fmt.Printf("CFA = rsp + %d\n", rule.Offset)
			break
		}
	}
	// Output: CFA = rsp + 8
}
