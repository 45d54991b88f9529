// Waits has four goroutines wait in each way, and prints how long each function has waited by its own clock.
//
//	waits DURATION [IDLE]
//
// With IDLE, that many goroutines wait first, and the others start once standard input ends. With $WAITS_AGAIN,
// it first replaces itself with itself.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/pprof"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var (
	length      time.Duration
	done, never = make(chan int), make(chan int)
	lock        sync.Mutex
	listener    net.Listener
)

//go:noinline
func onChannel() { <-done }

//go:noinline
func onSelect() {
	select {
	case <-done:
	case <-never:
	}
}

//go:noinline
func onMutex() {
	lock.Lock()
	lock.Unlock()
}

//go:noinline
func onNetwork() {
	connection, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		panic(err)
	}
	connection.SetDeadline(time.Now().Add(length))
	connection.Read(make([]byte, 1))
	connection.Close()
}

//go:noinline
func onSleep() { time.Sleep(length) }

//go:noinline
func idle(ready *sync.WaitGroup) {
	ready.Done()
	<-never
}

func main() {
	length, _ = time.ParseDuration(os.Args[1])
	if os.Getenv("WAITS_AGAIN") != "" {
		for i := 0; i < 100; i++ {
			go func() { <-never }()
		}
		time.Sleep(length / 10)
		panic(syscall.Exec(os.Args[0], os.Args, nil))
	}
	listener, _ = net.Listen("tcp", "127.0.0.1:0")
	var all sync.WaitGroup
	if len(os.Args) > 2 {
		count, _ := strconv.Atoi(os.Args[2])
		all.Add(count)
		for i := 0; i < count; i++ {
			go idle(&all)
		}
		all.Wait()
		fmt.Println("ready")
		io.Copy(io.Discard, os.Stdin)
	}
	lock.Lock()
	for name, wait := range map[string]func(){"onChannel": onChannel, "onSelect": onSelect, "onMutex": onMutex, "onNetwork": onNetwork, "onSleep": onSleep} {
		for _, tenant := range []string{"acme", "acme", "acme", "zenith"} {
			name, wait := name, wait
			all.Add(1)
			go pprof.Do(context.Background(), pprof.Labels("tenant", tenant), func(context.Context) {
				defer all.Done()
				began := time.Now()
				wait()
				fmt.Fprintln(os.Stderr, "waited", name, int64(time.Since(began)))
			})
		}
	}
	time.Sleep(length)
	close(done)
	lock.Unlock()
	all.Wait()
	// Time after a wait must not be counted for it.
	time.Sleep(length / 4)
}
