// Short serves each request in a goroutine that lives for a few milliseconds, and prints how long its queries waited.
package main

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

//go:noinline
func query() { time.Sleep(2 * time.Millisecond) }

//go:noinline
func reply() { time.Sleep(6 * time.Millisecond) }

func main() {
	length, _ := time.ParseDuration(os.Args[1])
	var clients sync.WaitGroup
	var waited atomic.Int64
	for client := range 50 {
		clients.Go(func() {
			time.Sleep(time.Duration(client) * time.Millisecond)
			for began := time.Now(); time.Since(began) < length; {
				var request sync.WaitGroup
				request.Go(func() {
					asked := time.Now()
					query()
					waited.Add(int64(time.Since(asked)))
					reply()
				})
				request.Wait()
			}
		})
	}
	clients.Wait()
	fmt.Fprintln(os.Stderr, "waited query", waited.Load())
}
