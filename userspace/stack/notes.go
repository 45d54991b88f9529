package stack

import "slices"

// ObjectNotes returns the notes of the files that the profile's stacks pass through, in order and once each.
func (p *Profile) ObjectNotes() (notes []string) {
	for i := range p.Samples {
		for _, location := range p.Samples[i].Stack {
			if o := location.Object; o != nil && o.Note != "" && !slices.Contains(notes, o.Note) {
				notes = append(notes, o.Note)
			}
		}
	}
	slices.Sort(notes)
	return notes
}
