package inspect_test

import (
	"fmt"
	"log"
	"os/exec"

	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/stack"
)

func ExampleInspector_Process() {
	child := startWaiting()
	defer stop(child)

	inspector := inspect.New(inspect.Options{Arguments: true})
	defer inspector.Close()
	process, err := inspector.Process(child.Process.Pid)
	if err != nil {
		log.Fatal(err)
	}
	for _, call := range process.Threads[0].Calls() {
		if call.Name() == "bill" {
			for _, v := range call.Variables() {
				fmt.Printf("%s %q of type %s: %s\n", v.Role, v.Name, v.Type, v.Text)
			}
		}
	}
	// Output:
	// return value "" of type int: <unavailable>
	// parameter "id" of type int: 7
	// parameter "rate" of type double: 0.5
}

func ExampleInspector_OnCrash() {
	inspector := inspect.New(inspect.Options{})
	defer inspector.Close()
	err := inspector.OnCrash(exec.Command("sh", "-c", "ulimit -c 0; kill -ABRT $$"), nil, func(process *inspect.Process) {
		fmt.Println(process.Name, process.Signal.Number, "in", process.Threads[0].Calls()[0].Name())
	})
	fmt.Println(err != nil)
	// Output:
	// sh aborted in kill
	// true
}

func ExampleInspector_Core() {
	core := writeCore()

	inspector := inspect.New(inspect.Options{})
	defer inspector.Close()
	process, err := inspector.Core(core, inspect.CoreOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, call := range process.Threads[0].Calls() {
		if call.Name() == "bill" || call.Name() == "main" {
			fmt.Println(call.Name(), "at line", call.Line().Line)
		}
	}
	// Output:
	// bill at line 6
	// main at line 10
}

func ExampleInspector_Self() {
	inspector := inspect.New(inspect.Options{})
	defer inspector.Close()
	backtrace, err := inspector.Self()
	if err != nil {
		log.Fatal(err)
	}
	calls := backtrace.Calls()
	fmt.Println(calls[0].Name())
	fmt.Println(calls[len(calls)-1].Name())
	// Output:
	// github.com/stackweave/stackweave/userspace/inspect_test.ExampleInspector_Self
	// runtime.goexit
}

func ExampleTree() {
	inspector := inspect.New(inspect.Options{})
	defer inspector.Close()
	var processes []*inspect.Process
	for range 3 {
		child := startWaiting()
		process, err := inspector.Process(child.Process.Pid)
		stop(child)
		if err != nil {
			log.Fatal(err)
		}
		processes = append(processes, process)
	}
	root := inspect.Tree(processes, stack.SameOffset).Children[0]
	fmt.Println(root.Count, "threads under", root.Call.Name())
	// Output: 3 threads under _start
}
