// Package all is the one list of runtimes. Run "make generate" after changing it.
package all

//go:generate go run ./list ../../../../bpf/runtime

import (
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/beam"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/golang"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/haskell"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/hotspot"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/jitdump"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/luajit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/otel"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/perfmap"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/perl"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/php"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/python"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/ruby"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/unread"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/v8"
)

// List is in the order in which runtimes are asked. A runtime's index is its number, which nothing stores.
var List = runtimes.List{
	&haskell.Runtime,
	&golang.Runtime,
	&python.Runtime,
	&hotspot.Runtime,
	&v8.Runtime,
	&ruby.Runtime,
	&php.Runtime,
	&perl.Runtime,
	&beam.Runtime,
	&luajit.Runtime,
	&otel.Runtime,
	&jitdump.Runtime,
	&perfmap.Runtime,
	&unread.Runtime,
}
