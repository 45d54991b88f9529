// Labels does known amounts of work under pprof labels: labels DURATION KIND...
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var sink int

func threadTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_THREAD, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func burn(turns int) {
	for i := 0; i < turns; i++ {
		sink += i * i
	}
}

//go:noinline
func pay(context.Context) { burn(300_000) }

//go:noinline
func browse(context.Context) { burn(100_000) }

//go:noinline
func unlabelled() { burn(100_000) }

// Callers runs on the thread's system stack.
//
//go:noinline
func trace(context.Context) {
	var callers [16]uintptr
	for i := 0; i < 500; i++ {
		runtime.Callers(0, callers[:])
	}
}

// evict unmaps the page of a constant, as if the program had never read it.
func evict() {
	maps, _ := os.ReadFile("/proc/self/maps")
	self, _ := os.Executable()
	for _, line := range strings.Split(string(maps), "\n") {
		if fields := strings.Fields(line); len(fields) == 6 && fields[1] == "r--p" && fields[5] == self {
			from, to, _ := strings.Cut(fields[0], "-")
			start, _ := strconv.ParseUint(from, 16, 64)
			end, _ := strconv.ParseUint(to, 16, 64)
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, uintptr(start), uintptr(end-start), syscall.MADV_DONTNEED)
		}
	}
}

func numbered(count int) (pairs []string) {
	for i := 0; i < count; i++ {
		pairs = append(pairs, "n"+strconv.Itoa(i), strconv.Itoa(count))
	}
	return pairs
}

var requests int

var kinds = map[string]func(context.Context){
	"split": func(c context.Context) {
		pprof.Do(c, pprof.Labels("tenant", "acme"), func(c context.Context) {
			pprof.Do(c, pprof.Labels("route", "/pay"), pay)
			pprof.Do(c, pprof.Labels("route", "/browse"), browse)
		})
		unlabelled()
	},
	"system": func(c context.Context) { pprof.Do(c, pprof.Labels("kind", "system"), trace) },
	"long": func(c context.Context) {
		pprof.Do(c, pprof.Labels("long", strings.Repeat("x", 1000), "empty", ""), pay)
	},
	"eight": func(c context.Context) { pprof.Do(c, pprof.Labels(numbered(8)...), pay) },
	"nine":  func(c context.Context) { pprof.Do(c, pprof.Labels(numbered(9)...), pay) },
	"constant": func(c context.Context) {
		pprof.Do(c, pprof.Labels("kind", "a constant"), func(context.Context) { evict(); burn(30_000_000) })
	},
	"unbounded": func(c context.Context) {
		requests++
		pprof.Do(c, pprof.Labels("request", strconv.Itoa(requests), "parity", strconv.Itoa(requests%2)), browse)
	},
}

func main() {
	runtime.LockOSThread()
	each, _ := time.ParseDuration(os.Args[1])
	for _, kind := range os.Args[2:] {
		for end := threadTime() + each; threadTime() < end; {
			kinds[kind](context.Background())
		}
	}
}
