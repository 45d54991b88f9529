export PATH := $(PATH):/usr/local/go/bin:$(HOME)/.cargo/bin
export STACKWEAVE_CACHE ?= $(CURDIR)/.cache
# Property tests try the same cases in every run.
export RAPID_SEED ?= 1

VERSION := $(shell git describe --always --dirty --abbrev=12 2>/dev/null)
PREFIX ?= /usr/local
TOOLS := $(STACKWEAVE_CACHE)/bin
GENERATED := find . \( -name '*_bpfel.*' -o -name '*_gen.*' \) -not -path './.cache/*' | sort | xargs -r sha256sum

# Tests and benchmarks load BPF, so they run as root, with the caller's compilers and modules.
ifneq ($(shell id -u),0)
SUDO := sudo
AS_ROOT := sudo --preserve-env=CI,STACKWEAVE_CACHE,RAPID_SEED env "PATH=$(PATH)" "GOMODCACHE=$$(go env GOMODCACHE)" \
	"RUSTUP_HOME=$${RUSTUP_HOME:-$(HOME)/.rustup}" GOFLAGS=-buildvcs=false
endif
GO_TEST = $(AS_ROOT) go test -count=1 -vet=off -timeout 15m

.PHONY: build run test test-go test-race test-fuzz fuzz soak test-kernels test-matrix test-tables lint generate check-generated bench dist install setup clean
.NOTPARALLEL:

build:
	CGO_ENABLED=0 go build -ldflags '-X github.com/stackweave/stackweave/userspace/cli.version=$(VERSION)' \
		-o bin/stackweave ./cmd/stackweave

run: build
	$(SUDO) bin/stackweave record -d 10s -o flamegraph.html

setup:
	tools/setup

test: setup
	$(MAKE) --keep-going --no-print-directory check-generated lint test-go test-race test-fuzz

test-go:
	$(GO_TEST) ./...

# The packages that start goroutines or hold locks, and then real recordings by a command that is built in the same way.
test-race:
	$(GO_TEST) -race $$(grep -rlE --include='*.go' --exclude='*_test.go' --exclude-dir=testdata \
		'^\s+go [a-z]|"sync(/atomic)?"' ./userspace | xargs dirname | sort -u)
	go build -race -ldflags=-w -o bin/stackweave-race ./cmd/stackweave
	$(AS_ROOT) env STACKWEAVE_BINARY=$(CURDIR)/bin/stackweave-race \
		go test -count=1 -vet=off -run '^Test(TraceAsText|EachEventHasItsUnit)$$' ./tests/events

test-fuzz:
	tools/fuzz 3s

# make fuzz FUZZ_TIME=1h FUZZ=DWARF picks the time for each target, and targets by name.
FUZZ_TIME ?= 5m
fuzz:
	tools/fuzz $(FUZZ_TIME) '$(FUZZ)'

# Stresses both guest kernels at once, with every warning and lock-up fatal. The consoles are kept in .cache/soak.
SOAK_TIME ?= 1h
soak:
	tools/setup packages kernels
	go test -count=1 -timeout 0 -parallel 2 -v -tags soak -run '^TestSoak$$' ./tests/kernels -soak $(SOAK_TIME)

test-kernels:
	tools/setup packages kernels
	$(GO_TEST) -v ./tests/kernels

# Tests many releases of each runtime. MATRIX=ocaml picks the tests and environments whose names start so.
test-matrix:
	MATRIX='$(MATRIX)' tools/setup packages matrix
	$(GO_TEST) -timeout 2h -tags matrix -run '^TestMatrix(?i:$(MATRIX))' ./...

# Holds our rows against readelf's, for every ELF file on this machine.
test-tables:
	tools/setup packages
	go test -count=1 -timeout 0 -v -run '^TestEveryELF$$' ./unwindtables -every-elf

lint:
	tools/setup packages linters
	$(TOOLS)/golangci-lint run ./...
	$(TOOLS)/tsc --project tsconfig.json
	shellcheck .ci/run $$(grep -rlE '^#!.*sh$$' tools deploy)

generate:
	go generate ./...

check-generated:
	@before=$$($(GENERATED)) && go generate ./... && [ "$$before" = "$$($(GENERATED))" ] || \
		{ echo 'The generated files were stale, or their sources do not compile: run "make generate" and commit the result.' >&2; exit 1; }

# make bench BENCH='-runs 3 events' picks benchmarks. They see only their own processes.
bench: build
	tools/setup packages linters
	go build -o bin/bench ./tools/bench
	$(AS_ROOT) unshare --pid --fork --mount-proc --kill-child bin/bench $(BENCH)

dist: build
	tools/dist.sh

install: build
	$(SUDO) install -D bin/stackweave $(DESTDIR)$(PREFIX)/bin/stackweave

clean:
	rm -rf bin dist flamegraph.html
