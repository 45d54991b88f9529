package symbolize

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestPackedSymbolsAnswerAsPlainOnes(t *testing.T) {
	address := rapid.OneOf(rapid.Uint64Range(0, 500), rapid.Uint64Range(0, 1<<63))
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) symbolEntry {
			return symbolEntry{address.Draw(t, "start"), rapid.Uint32().Draw(t, "size"), rapid.Uint32().Draw(t, "record")}
		}), 40, 200).Draw(t, "entries")
		before := counted(entries)
		if sortSymbols(entries); !slices.IsSortedFunc(entries, symbolEntry.compare) || !maps.Equal(counted(entries), before) {
			t.Fatalf("sorted, the entries are %v", entries)
		}
		list, wanted := packSymbols(entries), address.Draw(t, "address")
		after, covered := 0, false
		for i, entry := range entries {
			if entry.start <= wanted {
				after++
			}
			if covered = covered || wanted-entry.start < uint64(entry.size); list.at(i) != entry || covered && !list.mayCover(i, wanted) {
				t.Fatalf("entry %d is %v, want %v; it may cover %#x: %v", i, list.at(i), entry, wanted, list.mayCover(i, wanted))
			}
		}
		if list.after(wanted) != after {
			t.Fatalf("%d entries start at or before %#x, not %d", after, wanted, list.after(wanted))
		}
	})
}

func counted(entries []symbolEntry) map[symbolEntry]int {
	counts := map[symbolEntry]int{}
	for _, entry := range entries {
		counts[entry]++
	}
	return counts
}
