package hotspot

import (
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

// forPark is a wait in LockSupport.park, which explain looks into.
const forPark = "park"

// waitingStates are those in which a thread has left its carrier, by their names in java.lang.VirtualThread.
var waitingStates = map[string]string{
	"PARKED": forPark, "TIMED_PARKED": forPark, "BLOCKED": "monitor", "WAIT": "Object.wait", "TIMED_WAIT": "Object.wait",
}

// parkings are the JDK's ways into LockSupport.park, by how the names of their methods begin.
var parkings = []struct{ method, reason string }{
	{"java.lang.VirtualThread.sleep", "sleep"},
	{"java.lang.VirtualThread.join", "join"},
	{"sun.nio.ch.Poller.poll", "I/O"},
	{"java.util.concurrent.locks.Reentrant", "lock"},
	{"java.util.concurrent.locks.StampedLock.", "lock"},
	{"java.util.concurrent.Semaphore.", "lock"},
	{"java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject.await", "condition"},
	{"java.util.concurrent.locks.AbstractQueuedLongSynchronizer$ConditionObject.await", "condition"},
	{"java.util.concurrent.CountDownLatch.await", "condition"},
	{"java.util.concurrent.FutureTask.awaitDone", "future"},
	{"java.util.concurrent.CompletableFuture.waitingGet", "future"},
	{"java.util.concurrent.CompletableFuture.timedGet", "future"},
	{"java.util.concurrent.ForkJoinTask.awaitDone", "future"},
}

func reasonOfParking(method string) string {
	for _, p := range parkings {
		if strings.HasPrefix(method, p.method) {
			return p.reason
		}
	}
	if class, ok := strings.CutPrefix(method, "java.util.concurrent."); ok && (strings.Contains(class, "Queue.") || strings.Contains(class, "Deque.")) {
		return "queue"
	}
	return ""
}

// explain goes by the outermost of the JDK's methods at the leaf: a queue, say, and not the condition within it. It leaves
// out the JDK's own pollers, and the frames with which every thread leaves its carrier.
func explain(wait *runtimes.Wait) {
	isParked, inJDK := wait.Reason == forPark, true
	for _, location := range wait.Stack {
		for _, line := range location.Lines {
			if line.Function == "sun.nio.ch.Poller.subPollerLoop" {
				wait.Reason = ""
				return
			}
			inJDK = inJDK && runtimes.BeginsWithAny(line.Function, "java.", "jdk.", "sun.")
			if reason := reasonOfParking(line.Function); reason != "" && isParked && inJDK {
				// A socket's own lock is a lock, and what lies outside a sleep or a poll does not change it.
				wait.Reason, isParked = reason, reason == "condition" || reason == "lock"
			}
		}
	}
	isYield := func(line stack.Line) bool {
		return runtimes.BeginsWithAny(line.Function, "jdk.internal.vm.Continuation.yield", "java.lang.VirtualThread.yieldContinuation")
	}
	for len(wait.Stack) > 0 && len(wait.Stack[0].Lines) > 0 && isYield(wait.Stack[0].Lines[0]) {
		if rest := *wait.Stack[0]; len(rest.Lines) > 1 {
			rest.Lines, wait.Stack[0] = rest.Lines[1:], &rest
		} else {
			wait.Stack = wait.Stack[1:]
		}
	}
}
