package hotspot

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// callers are the virtual machine's functions that only pass a call on to Java, by how their names begin.
var callers = []string{"JavaCalls::call", "os::os_exception_wrapper", "jni_invoke_"}

// stitch hides them where they have done so.
func stitch(s *runtimes.Stack, _ runtimes.Options) {
	kept, afterJava := s.Entries[:0], false
	for _, e := range s.Entries {
		if !afterJava || !isCaller(&e) {
			kept, afterJava = append(kept, e), e.Frame.Kind() == source.InScript
		}
	}
	s.Entries = kept
}

func isCaller(e *runtimes.Entry) bool {
	return runtimes.BuildIn[*build](e) != nil && runtimes.BeginsWithAny(e.Function(), callers...)
}
