// Goroutines parks goroutines in every common way, writes the runtime's own dump of them to a file, and says "ready".
package main

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const crowd, wanderers = 300, 800

var (
	first, second sync.Mutex
	turns         uint64
)

func receive(c chan int) { <-c }

func send(c chan int) { c <- 1 }

func choose(a, b chan int) {
	select {
	case <-a:
	case <-b:
	}
}

// wander waits at the end of one of many ways, whose stacks differ only in some return addresses.
func wander(way, steps int, c chan int) {
	if steps == 0 {
		<-c
	} else if way%2 == 0 {
		wander(way/2, steps-1, c)
	} else {
		wander(way>>1, steps-1, c)
	}
}

// cross deadlocks with one that takes the locks in the other order.
func cross(a, b *sync.Mutex, holding *sync.WaitGroup) {
	a.Lock()
	holding.Done()
	holding.Wait()
	b.Lock()
}

func accept(l net.Listener) { _, _ = l.Accept() }

func sleep() { time.Sleep(time.Hour) }

func read() { _, _ = syscall.Read(0, make([]byte, 1)) }

func locked() {
	runtime.LockOSThread()
	select {}
}

func spin() {
	for {
		atomic.AddUint64(&turns, 1)
	}
}

// settled returns the runtime's dump once only the goroutine that takes it can run.
func settled() string {
	for buffer := make([]byte, 4<<20); ; time.Sleep(time.Millisecond) {
		text := string(buffer[:runtime.Stack(buffer, true)])
		if !strings.Contains(text, "[runnable") && strings.Count(text, "[running") == 1 && strings.Contains(text, "[IO wait") {
			return text
		}
	}
}

// shrinkCore keeps gcore from writing the gigabyte of addresses that the runtime has only reserved.
func shrinkCore() {
	const dontDump = 16
	maps, _ := os.ReadFile("/proc/self/maps")
	for _, line := range strings.Split(string(maps), "\n") {
		var start, end uintptr
		if n, _ := fmt.Sscanf(line, "%x-%x", &start, &end); n == 2 && strings.Contains(line, " ---p ") && end-start > 64<<20 {
			_, _, _ = syscall.RawSyscall(syscall.SYS_MADVISE, start, end-start, dontDump)
		}
	}
}

func main() {
	shrinkCore()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	never := make(chan int)
	for i := 0; i < crowd; i++ {
		go receive(never)
	}
	for i := 0; i < wanderers; i++ {
		go wander(i, 6, never)
	}
	var holding sync.WaitGroup
	holding.Add(2)
	go cross(&first, &second, &holding)
	go cross(&second, &first, &holding)
	go send(make(chan int))
	go choose(never, make(chan int))
	go accept(listener)
	go sleep()
	go read()
	go locked()
	go func() {}()
	settled()
	// The second collection dates the waits.
	runtime.GC()
	runtime.GC()
	time.Sleep(10 * time.Millisecond)
	if err := os.WriteFile(os.Args[1], []byte(settled()), 0o600); err != nil {
		panic(err)
	}
	go spin()
	for atomic.LoadUint64(&turns) == 0 {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("ready")
	<-never
}
