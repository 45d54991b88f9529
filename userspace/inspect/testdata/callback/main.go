// Callback prints its own backtrace from Go that C has called: once on the main thread, and once on one of C's.
package main

// void outer(void);
// void in_thread(void);
import "C"

import (
	"fmt"
	"log"

	"github.com/stackweave/stackweave/userspace/inspect"
)

//export look
func look() {
	inspector := inspect.New(inspect.Options{})
	defer inspector.Close()
	backtrace, err := inspector.Self()
	if err != nil {
		log.Fatal(err)
	}
	for _, call := range backtrace.Calls() {
		fmt.Print(call.Name(), " ")
	}
	fmt.Printf("[%s]\n", backtrace.Incomplete)
}

func main() {
	C.outer()
	C.in_thread()
}
