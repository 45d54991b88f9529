package trigger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/printable"
)

// unknownEvent names the events that are nearest to a misspelt one.
func unknownEvent(name string) error {
	known := slices.AppendSeq(slices.Collect(maps.Keys(ownEvents)), maps.Keys(allCounters()))
	tracepoints, _ := Tracepoints()
	known = append(known, tracepoints...)
	if _, rest, ok := strings.Cut(name, ":"); ok {
		known = append(known, "uprobe:"+rest, "usdt:"+rest, "kprobe:"+rest, "mem:"+rest)
		// What follows the prefix is equal, so only a near prefix may count.
		prefix := name[:len(name)-len(rest)-1]
		known = slices.DeleteFunc(known, func(other string) bool {
			otherPrefix, otherRest, _ := strings.Cut(other, ":")
			return otherRest == rest && editDistance(prefix, otherPrefix) > 2 && !slices.Contains(tracepoints, other)
		})
	}
	return fmt.Errorf("no such event%s", cmp.Or(suggest(name, known), "; stackweave list shows what there is"))
}

// suggest returns a clause that offers the nearest known names, or "" if none is near.
func suggest(wanted string, known []string) string {
	const shown, longest = 4, 200
	if len(wanted) > longest {
		return ""
	}
	wanted = strings.ToLower(wanted)
	limit := min(1+len(wanted)/4, 5)
	distances := map[string]int{}
	for _, name := range known {
		lower, distance := strings.ToLower(name), limit+1
		last := lower[strings.LastIndexByte(lower, ':')+1:]
		for _, form := range []string{lower, last} {
			if max(len(form)-len(wanted), len(wanted)-len(form)) <= limit {
				distance = min(distance, editDistance(wanted, form))
			}
		}
		if distance <= limit || len(wanted) > 2 && len(name) <= longest && strings.Contains(lower, wanted) {
			distances[name] = distance
		}
	}
	nearest := slices.SortedFunc(maps.Keys(distances), func(a, b string) int {
		return cmp.Or(distances[a]-distances[b], len(a)-len(b), strings.Compare(a, b))
	})
	if len(nearest) == 0 {
		return ""
	}
	nearest = nearest[:min(shown, len(nearest))]
	for i, name := range nearest {
		nearest[i] = printable.String(name)
	}
	return "; did you mean " + strings.Join(nearest, ", ") + "?"
}

// editDistance counts the insertions, deletions and replacements that turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
