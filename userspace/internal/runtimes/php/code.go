package php

import (
	"errors"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const (
	// maxTextBytes is PHP_TEXT_BYTES. A longer name or path is cut there.
	maxTextBytes = 1024

	// The types of zend_function, and offsets in one, in a zend_class_entry and in a zend_string.
	internalFunction, evalCode         = 1, 4
	functionName, functionClass        = 8, 16
	className                          = 8
	textHash, textLength, textContents = 8, 16, 24
)

var errGone = errors.New("the function is gone")

// ReadCode checks the print last, in case the function is freed while it is read.
func (b *build) ReadCode(in *runtimes.Instance, id source.CodeID) (runtimes.Code, error) {
	r := runtimes.Reader{Memory: in.Memory}
	function := runtimes.Function{Name: "{main}"}
	// An included file has no name, but does have the class of the method that included it.
	if name := r.Word(id.Address + functionName); name != 0 {
		function.Name = readText(&r, name)
		// From 8.4 on a closure's own name says where it is, with its file's whole path if it is in no function.
		if namespace, _, isClosure := strings.Cut(function.Name, "{closure:"); isClosure {
			function.Name = namespace + "{closure}"
		}
		if class := r.Word(id.Address + functionClass); class != 0 {
			// The name of an anonymous class goes on after a zero.
			owner, _, _ := strings.Cut(readText(&r, r.Word(class+className)), "\x00")
			function.Name = owner + "::" + function.Name
		}
	}
	if r.Byte(id.Address) != internalFunction {
		function.File = readText(&r, r.Word(id.Address+uint64(b.FunctionFile)))
		function.FirstLine = int(r.Uint32(id.Address + uint64(b.FunctionLines)))
	}
	if b.printOf(&r, id.Address) != id.Print || r.Err != nil {
		return nil, errors.Join(errGone, r.Err)
	}
	return function, nil
}

// printOf tells a function from the others that have had its address. Without OPcache each request compiles its
// scripts anew, often to the same addresses, so the hashes that PHP keeps of the names are part of it.
func (b *build) printOf(r *runtimes.Reader, function uint64) uint32 {
	name, owner := r.Word(function+functionName), uint64(0)
	if class := r.Word(function + functionClass); class != 0 {
		owner = printOfText(r, r.Word(class+className))
	}
	hash := runtimes.Mix(runtimes.Mix(name, printOfText(r, name)), owner)
	if r.Byte(function) == internalFunction {
		return uint32(hash)
	}
	hash = runtimes.Mix(hash, printOfText(r, r.Word(function+uint64(b.FunctionFile))))
	return uint32(runtimes.Mix(hash, r.Word(function+uint64(b.FunctionLines))))
}

func printOfText(r *runtimes.Reader, text uint64) uint64 {
	if text == 0 {
		return 0
	}
	return r.Word(text+textHash) + r.Word(text+textLength)
}

func readText(r *runtimes.Reader, text uint64) string {
	return string(r.Fill(text+textContents, make([]byte, min(r.Word(text+textLength), maxTextBytes))))
}
