// Package otel finds where a program or a library publishes the span that each thread works on, as OpenTelemetry's
// OTEP 4947 lays down. The kernel reads the record.
package otel

import (
	"debug/elf"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const variable = "otel_thread_ctx_v1"

// Runtime gives samples a context, and no frames.
var Runtime = runtimes.Runtime{Name: "otel", Sought: true, Recognise: recognise}

// access is enum otel_access.
type access uint8

const (
	fixed access = iota
	byOffset
	byModule
	byOwnModule
	byDescriptor
)

// description is struct otel_build.
type description struct {
	Slot   uint64
	Shift  int64
	Access access
	IsMusl bool
}

func (d *description) Description() any { return d }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	symbol, found := file.ELF.Exports().Find(variable)
	if !found || elf.ST_TYPE(symbol.Info) != elf.STT_TLS {
		return nil, nil
	}
	if d, found := locate(file.ELF, symbol); found {
		return &d, nil
	}
	return nil, nil
}
