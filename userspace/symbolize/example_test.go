package symbolize_test

import (
	"debug/elf"
	"fmt"
	"log"
	"os"

	"github.com/stackweave/stackweave/userspace/symbolize"
)

// Name the first instruction of this very program.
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
	headers, err := elf.NewFile(program)
	if err != nil {
		log.Fatal(err)
	}
	file, err := symbolize.Open(program, info.Size(), program.Name(), symbolize.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	// Code is addressed by file offset. In a process that is pc - mapping start + mapping offset.
	text := headers.Section(".text")
	fmt.Println(file.Locate(headers.Entry - text.Addr + text.Offset).Name(0))
	// Output: _rt0_amd64_linux
}

func ExampleDemangle() {
	fmt.Println(symbolize.Demangle("_ZN4shop4TillIiE3addEi.cold"))
	// Output: shop::Till<int>::add
}
