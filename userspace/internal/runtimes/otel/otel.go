// Package otel finds where a program or a library publishes the span that each thread works on, as OpenTelemetry's
// OTEP 4947 lays down. The kernel reads the record.
package otel

import "github.com/stackweave/stackweave/userspace/internal/runtimes"

const variable = "otel_thread_ctx_v1"

// Runtime gives samples a context, and no frames.
var Runtime = runtimes.Runtime{Name: "otel", Sought: true, Recognise: recognise}

// description is struct otel_build.
type description struct {
	Record runtimes.ThreadLocal
}

func (d *description) Description() any { return d }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	if record, found := runtimes.FindThreadLocal(file.ELF, variable); found {
		return &description{record}, nil
	}
	return nil, nil
}
