// Package filter narrows a profile to the stacks and frames that a question is about. It does no I/O.
package filter

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/stackweave/stackweave/userspace/stack"
)

// Filter says what to keep. The zero value keeps everything.
//
// As in pprof, an expression matches a frame if it matches anywhere in its function's name, its source file or its
// object file. It sees the whole stack, hidden frames too.
type Filter struct {
	// Focus keeps only the stacks with a frame that matches, and Ignore drops those.
	Focus, Ignore *regexp.Regexp
	// HideKernel gives the kernel's time to the user frame that entered it, or to the process if there is none.
	HideKernel bool
	Labels     *Labels
}

// New compiles a filter. An empty expression is none. An error begins with the name of the flag or parameter at fault.
func New(focus, ignore string, hideKernel bool) (f Filter, err error) {
	if f.Focus, err = Compile(focus); err != nil {
		return Filter{}, fmt.Errorf("focus: %w", err)
	}
	if f.Ignore, err = Compile(ignore); err != nil {
		return Filter{}, fmt.Errorf("ignore: %w", err)
	}
	f.HideKernel = hideKernel
	return f, nil
}

// Apply returns what the filter keeps of a profile, which may be nil. The result shares its locations, values and labels.
func (f Filter) Apply(p *stack.Profile) *stack.Profile {
	if p == nil || f == (Filter{}) {
		return p
	}
	kept := *p
	kept.Samples = nil
	focus, ignore := newMatcher(f.Focus), newMatcher(f.Ignore)
	for _, sample := range p.Samples {
		if !f.Labels.Accepts(&sample) || f.Focus != nil && !focus.inStack(sample.Stack) || f.Ignore != nil && ignore.inStack(sample.Stack) {
			continue
		}
		if f.HideKernel {
			sample.Stack = withoutKernel(sample.Stack)
		}
		kept.Samples = append(kept.Samples, sample)
	}
	return &kept
}

// withoutKernel copies a stack only if it has kernel frames away from its leaf.
func withoutKernel(frames []*stack.Location) []*stack.Location {
	for len(frames) > 0 && isKernel(frames[0]) {
		frames = frames[1:]
	}
	if slices.ContainsFunc(frames, isKernel) {
		return slices.DeleteFunc(slices.Clone(frames), isKernel)
	}
	return frames
}

func isKernel(l *stack.Location) bool { return l.Kind == stack.Kernel }

// matcher runs an expression once for each location and each text.
type matcher struct {
	expression *regexp.Regexp
	locations  map[*stack.Location]bool
	texts      map[string]bool
}

func newMatcher(expression *regexp.Regexp) matcher {
	return matcher{expression, map[*stack.Location]bool{}, map[string]bool{}}
}

func (m matcher) inStack(frames []*stack.Location) bool {
	return slices.ContainsFunc(frames, func(l *stack.Location) bool {
		matches, known := m.locations[l]
		if !known {
			matches = m.inLocation(l)
			m.locations[l] = matches
		}
		return matches
	})
}

func (m matcher) inLocation(l *stack.Location) bool {
	for i := range l.Depth() {
		// A name matches as it is shown, and also without its _[k] or ~, as pprof has it.
		if m.inText(l.Name(i)) || i < len(l.Lines) && (m.inText(l.Lines[i].Function) || m.inText(l.Lines[i].File)) {
			return true
		}
	}
	return l.Object != nil && m.inText(l.Object.Path)
}

func (m matcher) inText(text string) bool {
	matches, known := m.texts[text]
	if !known {
		matches = text != "" && m.expression.MatchString(text)
		m.texts[text] = matches
	}
	return matches
}
