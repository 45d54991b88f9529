package trigger

import (
	"sync"
	"time"
)

// repeat calls a function again and again, and before each call rests for as long as it is told, given the time that
// the last call took. The result stops that, and waits for the last call.
func repeat(rest func(took time.Duration) time.Duration, function func()) (stop func()) {
	quit := make(chan struct{})
	var wait sync.WaitGroup
	wait.Go(func() {
		for took := time.Duration(0); ; {
			select {
			case <-quit:
				return
			case <-time.After(rest(took)):
			}
			start := time.Now()
			function()
			took = time.Since(start)
		}
	})
	return sync.OnceFunc(func() {
		close(quit)
		wait.Wait()
	})
}

// sparingly is the rest of a goroutine that follows the recorded processes. It aims at a fiftieth of one CPU.
func sparingly(took time.Duration) time.Duration {
	return min(max(50*took, 10*time.Millisecond), time.Second)
}
