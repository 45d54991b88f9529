package main

import (
	"os"
	"runtime"
)

// A program that can read its memory profile keeps one.
func init() {
	if os.Getenv("NO_SAMPLES") != "" {
		runtime.MemProfileRate = 0
	}
	runtime.MemProfile(nil, false)
}
