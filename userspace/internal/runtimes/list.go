package runtimes

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// List is runtimes by their numbers. One that the user has turned off is nil.
type List []*Runtime

// None, in place of names, turns off every optional runtime.
const None = "none"

// Only returns the list with just the optional runtimes that are named. Given no names, it keeps them all.
// No runtime in l may be off yet. The result is good even if the error says that a name is unknown.
func (l List) Only(names []string) (_ List, err error) {
	for _, name := range names {
		if !slices.ContainsFunc(l, func(r *Runtime) bool { return r.answersTo(name) }) && (name != None || len(names) > 1) {
			err = fmt.Errorf("no runtime is named %q: give %s, or some of %s", name, None, strings.Join(l.Optional(), ", "))
		}
	}
	kept := slices.Clone(l)
	for i, r := range kept {
		if r.Optional && len(names) > 0 && !slices.ContainsFunc(names, r.answersTo) {
			kept[i] = nil
		}
	}
	return kept, err
}

func (r *Runtime) answersTo(name string) bool { return name == r.Name || name == r.Alias && name != "" }

// Optional returns the names that Only can choose among.
func (l List) Optional() (names []string) {
	for _, r := range l {
		if r != nil && r.Optional {
			names = append(names, r.Name)
		}
	}
	return names
}

// Number returns that of a runtime which is on, or -1.
func (l List) Number(name string) int {
	return slices.IndexFunc(l, func(r *Runtime) bool { return r != nil && r.Name == name })
}

// Claimant returns the number of the runtime that makes a kind of frame, or -1.
func (l List) Claimant(kind source.FrameKind) int {
	return slices.IndexFunc(l, func(r *Runtime) bool { return r != nil && slices.Contains(r.Kinds, kind) })
}

// Recognise adds to what was found in a file, by asking either the slow runtimes or the others. An Unread error, and
// any build with it, counts only if no earlier runtime has taken the file.
func (l List) Recognise(file *File, slow bool, found []Found) []Found {
	for number, r := range l {
		if r == nil || r.Recognise == nil || r.Slow != slow {
			continue
		}
		build, err := recognise(r, file)
		if unread, ok := errors.AsType[*Unread](err); ok && !slices.ContainsFunc(found, isScripted) {
			found = append(found, Found{Number: number, Build: build, Unread: unread})
		} else if err == nil && build != nil {
			found = append(found, Found{Number: number, Build: build})
		}
	}
	return found
}

// isScripted also holds for a runtime that has said why it cannot read the file.
func isScripted(found Found) bool {
	_, scripted := found.Build.(Scripted)
	return scripted || found.Unread != nil
}

// recognise keeps a malformed file from ending the recording.
func recognise(r *Runtime, file *File) (_ Build, err error) {
	defer elffile.Guard(&err)
	return r.Recognise(file)
}
