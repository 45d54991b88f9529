package cli

import (
	"bufio"
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/object"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/symbolize"
)

func init() { commands = append(commands, tablesCommand) }

func tablesCommand() *cobra.Command {
	var summaryOnly bool
	cmd := &cobra.Command{
		Use:   "tables FILE",
		Short: "Print a file's unwind rows, and the size of its table",
		Long: `Print the rows that the kernel walks a program or library with, and the size of its table.
Addresses are those that the file states, as objdump shows them. FILE may be "[vdso]".`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return printTables(cmd.OutOrStdout(), args[0], summaryOnly)
		},
	}
	cmd.Flags().BoolVar(&summaryOnly, "summary", false, "print only the number of rows and their size")
	return cmd
}

func openObjectByPath(path string) (*object.File, error) {
	if path == "[vdso]" {
		image, err := proc.VDSO()
		if err != nil {
			return nil, err
		}
		return object.OpenImage(image, path, symbolize.Options{})
	}
	descriptor, err := proc.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	return object.Open(descriptor, path, symbolize.Options{})
}

func printTables(w io.Writer, path string, summaryOnly bool) error {
	file, err := openObjectByPath(path)
	if err != nil {
		return err
	}
	defer file.Close()
	tables, err := file.Tables()
	if err != nil {
		return err
	}
	for _, segment := range file.ELF.Progs {
		if end := segment.Off + segment.Filesz; segment.Type == elf.PT_LOAD && segment.Filesz > 0 && end > uint64(file.ELF.Size) {
			return fmt.Errorf("read %s: truncated: a segment ends at byte %d of %d", path, end, file.ELF.Size)
		}
	}
	table, err := tables.Compile()
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	// The writer keeps its first error for Flush.
	out := bufio.NewWriterSize(w, 64<<10)
	rules := map[unwindtables.Rule]*ruleUse{}
	for row := range table.Ranges() {
		use := rules[row.Rule]
		if use == nil {
			use = &ruleUse{text: row.Rule.String()}
			rules[row.Rule] = use
		}
		if use.rows++; !summaryOnly {
			address, _ := file.ELF.AddressOf(row.Start)
			line := appendAddress(append(appendAddress(out.AvailableBuffer(), address), '-'), address+row.End-row.Start)
			_, _ = out.Write(append(append(append(line, "  "...), use.text...), '\n'))
		}
	}
	_, _ = fmt.Fprintln(out, tableSummary(rules, len(table.Bytes())))
	return out.Flush()
}

// ruleUse is a rule as text, and the number of rows that have it.
type ruleUse struct {
	text string
	rows int
}

// appendAddress is "%08x", which through fmt would take far longer than making the table.
func appendAddress(line []byte, address uint64) []byte {
	for shift := max(28, (bits.Len64(address)-1)&^3); shift >= 0; shift -= 4 {
		line = append(line, "0123456789abcdef"[address>>shift&15])
	}
	return line
}

func tableSummary(rules map[unwindtables.Rule]*ruleUse, size int) string {
	total, classes := 0, map[string]int{}
	for _, use := range rules {
		class, _, _ := strings.Cut(use.text, " ")
		total, classes[class] = total+use.rows, classes[class]+use.rows
	}
	if total == 0 {
		return fmt.Sprintf("0 rows in %d bytes: the file has no unwind information for any executable segment", size)
	}
	var counts []string
	for _, class := range slices.Sorted(maps.Keys(classes)) {
		counts = append(counts, fmt.Sprintf("%d %s", classes[class], class))
	}
	return fmt.Sprintf("%d rows in %d bytes, %.2f bytes a row (%s)", total, size, float64(size)/float64(total), strings.Join(counts, ", "))
}
