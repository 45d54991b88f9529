// Short serves each request in a goroutine that lives for a few milliseconds, and prints how long its queries waited.
package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// The waits are of random lengths, or all clients would keep in step, and one look would find them alike.
//
//go:noinline
func query() { time.Sleep(rand.N(8 * time.Millisecond)) }

//go:noinline
func reply() { time.Sleep(rand.N(24 * time.Millisecond)) }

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
