package php

import (
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// stitch hides the interpreter between script frames, where each built-in function has a frame of its own, and the
// compiled code that stands for the last of them.
func stitch(s *runtimes.Stack, _ runtimes.Options) {
	s.Hide(func(i int, callsScript, calledByScript bool) bool {
		e := &s.Entries[i]
		if e.Frame.Kind() == source.AtAddress {
			return calledByScript && s.Entries[i+1].Frame.Kind() == source.InScript
		}
		if runtimes.BuildIn[*build](e) == nil || !calledByScript {
			return false
		}
		name := e.Function()
		if callsScript {
			return name != "zend_gc_collect_cycles"
		}
		// A built-in function's C has the name of its frame, or none.
		caller := &s.Entries[i+1]
		return strings.HasPrefix(name, "ZEND_DO_") || caller.Frame.Kind() == source.InScript &&
			len(caller.Location.Lines) > 0 && caller.Location.Lines[0].File == "" && (name == "" || strings.HasPrefix(name, "zif_"))
	})
}
