// Deep recurses until its stack has had to move.
package main

import "os"

//go:noinline
func descend(n int) int {
	var room [64]int
	if room[n%64] = 1; n == 0 {
		return 0
	}
	return descend(n-1) + room[(n+len(os.Args)-1)%64]
}

func main() { descend(300) }
