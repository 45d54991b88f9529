package listing

import (
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// The limits on what a page carries. The heaviest functions come first.
const (
	maxExcerpts     = 2000 // functions, for each event
	maxExcerptBytes = 4 << 20
)

// Excerpts returns the lines in and around those that have samples, by the profile's name for the file and by number.
// It reads only below a directory. Names and lines are printable.
func Excerpts(p *stack.Profile, dir string) map[string]map[int]string {
	files, room := map[string]map[int]string{}, maxExcerptBytes
	for column := range p.Types {
		listings := slices.DeleteFunc(List(p, nil, column, nil), func(l *Listing) bool { return l.file == "" })
		listings = listings[:min(len(listings), maxExcerpts)]
		Finder{Dirs: []string{dir}}.AddText(p, listings)
		for _, l := range listings {
			// A page has no place for the warning, so a file that is known to be another is left out.
			if l.Read == "" || l.Problem == tooShort {
				continue
			}
			if files[l.File] == nil {
				files[l.File] = map[int]string{}
			}
			for _, line := range l.Lines {
				if _, known := files[l.File][line.Number]; known || line.Number == 0 {
					continue
				}
				if room -= len(line.Text) + len(`"1234":"",`); room < 0 {
					return files
				}
				files[l.File][line.Number] = line.Text
			}
		}
	}
	return files
}
