// Grow calls a function 2,000 times, and its stack has to grow on the way.
package main

//go:noinline
func climb(step, left int) int {
	if left == 1 {
		return step
	}
	return climb(step, left-1) + 1
}

func main() {
	for range 20 {
		done := make(chan int)
		go func() { done <- climb(3, 100) }()
		<-done
	}
}
