package python

import (
	"path"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const (
	// isReady is a wait for the event loop, which no other event shows.
	isReady   = "ready"
	forFuture = "future"
	forTask   = "task"
	forIO     = "I/O"
)

// reasons has the coroutines of asyncio that make a future and wait for it, by file and name. An empty name stands
// for the rest of a file. Before 3.11 code has no class, so classes that share a name share a reason.
var reasons = map[[2]string]string{
	{"tasks.py", "sleep"}:            "sleep",
	{"tasks.py", "_wait"}:            forTask,
	{"tasks.py", "_cancel_and_wait"}: forTask,
	{"taskgroups.py", ""}:            forTask,
	{"locks.py", "acquire"}:          "lock",
	{"locks.py", "wait"}:             "event",
	{"queues.py", ""}:                "queue",
	{"threads.py", "to_thread"}:      "executor",
	{"base_subprocess.py", "_wait"}:  "subprocess",
	{"streams.py", ""}:               forIO,
	{"selector_events.py", ""}:       forIO,

	{"base_events.py", "getaddrinfo"}:                  "executor",
	{"base_events.py", "getnameinfo"}:                  "executor",
	{"base_events.py", "_create_connection_transport"}: forIO,
	{"base_events.py", "start_tls"}:                    forIO,
	{"base_events.py", "drain"}:                        forIO,
}

// explain tells one plain future from another by the coroutine that waits for it.
func explain(wait *runtimes.Wait) {
	if wait.Reason != forFuture || len(wait.Stack) == 0 || len(wait.Stack[0].Lines) == 0 {
		return
	}
	leaf := wait.Stack[0].Lines[0]
	directory, file := path.Split(leaf.File)
	if path.Base(directory) != "asyncio" {
		return
	}
	for _, name := range [...]string{leaf.SystemName[strings.LastIndexByte(leaf.SystemName, '.')+1:], ""} {
		if reason, found := reasons[[2]string{file, name}]; found {
			wait.Reason = reason
			return
		}
	}
}
