// Server keeps every CPU busy with HTTP requests to itself, beside some idle goroutines.
//
//	server IDLE
//
// It prints "ready", and then for each line of input the number of requests so far.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
)

var (
	served atomic.Int64
	lock   sync.Mutex
	stock  = map[string]int{}
	orders = make(chan chan int)
)

func handle(w http.ResponseWriter, r *http.Request) {
	number := make(chan int)
	orders <- number
	order := <-number
	lock.Lock()
	stock[strconv.Itoa(order%16)]++
	text, _ := json.Marshal(stock)
	lock.Unlock()
	w.Write(text)
	served.Add(1)
}

func main() {
	idle, _ := strconv.Atoi(os.Args[1])
	for range idle {
		go func() { <-make(chan int) }()
	}
	go func() {
		for order := 0; ; order++ {
			<-orders <- order
		}
	}()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, http.HandlerFunc(handle))
	for range 32 * runtime.NumCPU() {
		go func() {
			client := http.Client{Transport: &http.Transport{}}
			for {
				response, err := client.Get("http://" + listener.Addr().String())
				if err != nil {
					panic(err)
				}
				io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
		}()
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(served.Load())
	}
}
