package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/stackweave/stackweave/userspace/internal/listing"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// listings returns the heaviest of the functions that --list names, with their source.
func (v *view) listings(p, base *stack.Profile, column int) []*listing.Listing {
	listings := listing.List(p, base, column, v.listed)
	if v.count > 0 && len(listings) > v.count {
		fmt.Fprintf(os.Stderr, "stackweave: %d functions match: these are the heaviest %d, and --top 0 lists all\n", len(listings), v.count)
		listings = listings[:v.count]
	}
	listing.Finder{Dirs: v.sourceDirs, Anywhere: true}.AddText(p, listings)
	return listings
}

func (e *eventSummary) printListing(text *bytes.Buffer, l *listing.Listing) {
	fmt.Fprintf(text, "\n%s in %s: %s self, %s total\n", l.Function, cmp.Or(l.Read, l.File, "an unknown file"),
		stacktable.Amount(l.Self, e.Unit), stacktable.Amount(l.Total, e.Unit))
	switch {
	case l.File == "" || l.Lines[len(l.Lines)-1].Number == 0:
		text.WriteString("no source: the profile has no lines for it. They need debug information, and a .pb.gz file\n")
		return
	case l.Read == "":
		fmt.Fprintf(text, "no source: %s. Name its tree with --source-dir DIR\n", l.Problem)
	case l.Problem != "":
		fmt.Fprintf(text, "warning: %s\n", l.Problem)
	}
	columns := tabwriter.NewWriter(text, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintf(columns, "%sline\t\n", e.headings())
	cells := func(value, base int64) string {
		if value == 0 && base == 0 {
			return ".\t\t"
		}
		return e.cells(value, base)
	}
	for i, line := range l.Lines {
		if i > 0 && l.Read != "" && line.Number != l.Lines[i-1].Number+1 {
			_, _ = fmt.Fprint(columns, "\t\t\t\t⋮\t\n")
		}
		shown := line.Text
		if line.Number == 0 {
			shown = "(no line is known)"
		}
		if shown != "" {
			shown = "  " + shown
		}
		_, _ = fmt.Fprintf(columns, "%s%s%d\t%s\n", cells(line.Self, line.BaseSelf), cells(line.Total, line.BaseTotal), line.Number, shown)
	}
	_ = columns.Flush() // into memory
}
