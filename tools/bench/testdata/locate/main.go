// Locate does llvm-symbolizer's job with package symbolize: it reads addresses and prints their frames.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	descriptor := must(os.Open(os.Args[1]))
	size := must(descriptor.Stat()).Size()
	headers := must(elffile.Open(descriptor, size))
	var offsets []uint64
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		offset, _ := headers.OffsetOf(must(strconv.ParseUint(lines.Text(), 0, 64)))
		offsets = append(offsets, offset)
	}
	out := bufio.NewWriter(os.Stdout)
	for _, location := range must(symbolize.Open(descriptor, size, os.Args[1], symbolize.Options{})).LocateAll(offsets) {
		for _, line := range location.Lines {
			must(fmt.Fprintf(out, "%s\n%s:%d:%d\n", line.Function, line.File, line.Line, line.Column))
		}
		must(fmt.Fprintln(out))
	}
	must(0, out.Flush())
}
