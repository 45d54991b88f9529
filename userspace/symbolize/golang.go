package symbolize

import (
	"fmt"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/pclntab"
)

// goNote says what cannot be read of a Go program's tables, as happens when a release changes them.
func goNote(binary *elffile.File, path string) string {
	if binary.Section(".go.buildinfo") == nil {
		return ""
	}
	table, err := pclntab.Open(binary)
	switch {
	case err != nil:
		return fmt.Sprintf("%s: Go's tables cannot be read, so names and callers may be missing: its release of Go is too old or too new.", path)
	case table != nil && table.CheckInlineTrees() != nil:
		return fmt.Sprintf("%s: Go's inlined calls cannot be read, and are left out: its release of Go may be too new.", path)
	}
	return ""
}
