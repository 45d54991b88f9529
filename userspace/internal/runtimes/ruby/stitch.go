package ruby

import (
	"slices"
	"strings"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	// ownerMark is the system name of a frame that only lends its class to the one before. No function has such a name.
	ownerMark = "\x00ruby owner"
	// maxQualified bounds the entries of qualified, which outlive their processes, to a few megabytes.
	maxQualified = 1 << 13
)

// callers are the interpreter's functions that only make calls, by how their names begin.
var callers = []string{"vm_exec", "rb_vm_exec", "vm_call", "vm_sendish", "vm_invoke", "vm_yield", "rb_vm_invoke", "invoke_block", "ractor_safe_call_cfunc", "call_cfunc"}

// qualified keeps the locations that have been given a class, so that stacks share them.
var qualified struct {
	sync.Mutex
	byParts map[[2]*stack.Location]*stack.Location
}

// qualify turns "block in plough" into "block in Farm#plough".
func qualify(code, owner *stack.Location) *stack.Location {
	if code == nil || code.Kind != stack.Script || len(code.Lines) != 1 {
		return code
	}
	line := code.Lines[0]
	name := strings.LastIndexByte(line.SystemName, ' ') + 1
	// A name such as <main>, in a string that a method evaluates, gets no class. No operator is so long.
	if rest := line.SystemName[name:]; len(rest) > len("<=>") && strings.HasSuffix(rest, ">") {
		return code
	}
	qualified.Lock()
	defer qualified.Unlock()
	key := [2]*stack.Location{code, owner}
	if qualified.byParts[key] == nil {
		if qualified.byParts == nil || len(qualified.byParts) >= maxQualified {
			qualified.byParts = map[[2]*stack.Location]*stack.Location{}
		}
		line.Function = line.Function[:name] + owner.Lines[0].Function + line.Function[name:]
		qualified.byParts[key] = named(line).Location
	}
	return qualified.byParts[key]
}

func isScript(e runtimes.Entry) bool { return e.Frame.Kind() == source.InScript }

// stitch gives methods their classes, and hides the interpreter's plumbing. Built-in methods have frames of their own
// among Ruby's, so that is all of the interpreter between two script frames.
func stitch(s *runtimes.Stack, _ runtimes.Options) {
	entries := s.Entries
	leaf, root := s.Scripts()
	if leaf < 0 {
		return
	}
	hideWayIntoFunction(entries, leaf)
	for i := range entries {
		e := &entries[i]
		if e.Location == nil {
			continue
		}
		function, system := "", ""
		if lines := e.Location.Lines; len(lines) > 0 {
			function, system = lines[len(lines)-1].Function, lines[0].SystemName
		}
		switch {
		case system == ownerMark && isScript(*e):
			if i > 0 {
				entries[i-1].Location = qualify(entries[i-1].Location, e.Location)
			}
		case e.Frame.Kind() == source.AtAddress && i < root:
			if !isScript(entries[i+1]) && runtimes.BuildIn[*build](&entries[i+1]) == nil {
				continue
			}
			// This is YJIT's code, whose methods are among the script frames.
			leaf = min(leaf, i)
		case runtimes.BuildIn[*build](e) == nil:
			continue
		case leaf < i && i < root:
		case function == "" && i == leaf-1:
			// The loop that runs instructions.
		case !runtimes.BeginsWithAny(function, callers...):
			continue
		}
		e.Location = nil
	}
	s.Entries = slices.DeleteFunc(entries, func(e runtimes.Entry) bool { return e.Location == nil })
}

// hideWayIntoFunction hides the nameless frames that lead from a C function's script frame to a frame with a name.
func hideWayIntoFunction(entries []runtimes.Entry, leaf int) {
	if l := entries[leaf].Location; l == nil || len(l.Lines) != 1 || l.Lines[0].File != "" {
		return
	}
	named := leaf - 1
	for named >= 0 && entries[named].Location != nil && len(entries[named].Location.Lines) == 0 && runtimes.BuildIn[*build](&entries[named]) != nil {
		named--
	}
	for i := named + 1; named >= 0 && i < leaf; i++ {
		entries[i].Location = nil
	}
}
