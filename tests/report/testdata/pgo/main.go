// Pgo spends its time in a call through an interface and in a function that is too large to inline without a profile.
package main

import (
	"fmt"
	"syscall"
)

type mixer interface{ mix(x uint64) uint64 }

type fast struct{ key uint64 }

func (f *fast) mix(x uint64) uint64 { return scramble(x ^ f.key) }

type slow struct{}

func (*slow) mix(x uint64) uint64 { return x + 1 }

func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	x = (x ^ x>>31) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>29) * 0x94d049bb133111eb
	x = (x ^ x>>32) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>28) * 0x94d049bb133111eb
	x = (x ^ x>>33) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>26) * 0x94d049bb133111eb
	x = (x ^ x>>25) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>34) * 0x94d049bb133111eb
	x = (x ^ x>>35) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>24) * 0x94d049bb133111eb
	return x
}

var mixers = []mixer{&fast{7}, &slow{}}

//go:noinline
func run(m mixer, x uint64) uint64 {
	for range 1_000_000 {
		x = m.mix(x)
	}
	return x
}

func main() {
	var x uint64
	for usage := (syscall.Rusage{}); usage.Utime.Nano() < 400e6; _ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) {
		x = run(mixers[0], x)
	}
	fmt.Println(run(mixers[1], x) != 0)
}
