package php

import (
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/runtimestest"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "php_build", description{})
}

func FuzzChain(f *testing.F) {
	f.Add([]byte{1})
	f.Add([]byte{1, 2, 1, 3, 0, 8, 5, 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		b := &build{description: description{CurrentFrame: testkit.HeapStart, layout: releases["8.2"].layout}}
		runtimestest.RequireBoundedChain(t, b, data, new(stack.Registers), maxSteps, maxTextBytes)
	})
}
