// Lines prints what the runtime itself knows about addresses throughout its own code.
package main

import (
	"fmt"
	"reflect"
	"runtime"
)

func main() {
	// Addresses are printed relative to main.main, which may be loaded anywhere.
	base := reflect.ValueOf(main).Pointer()
	start := base
	for runtime.FuncForPC(start-512) != nil {
		start -= 512
	}
	for pc := start; pc <= base; pc += 61 {
		if f := runtime.FuncForPC(pc); f != nil && f.Name() != "" {
			if file, line := f.FileLine(pc); line > 0 {
				fmt.Printf("%d\t%d\t%s\t%d\t%s\n", base-pc, base-f.Entry(), file, line, f.Name())
			}
		}
	}
}
