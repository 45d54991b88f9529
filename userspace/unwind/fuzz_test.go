package unwind_test

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/stack"
	"github.com/stackweave/stackweave/userspace/unwind"
)

// FuzzWalk walks made-up registers and stacks through real code. Each three bytes of input make a word that is likely
// to matter: an address in code or on the stack, or a small number. The first words are the registers.
func FuzzWalk(f *testing.F) {
	golang := newScene(f, testkit.BuildGo(f, "go", "tour", "testdata/tour.go"))
	maps.DeleteFunc(golang.labels, func(name string, _ uint64) bool {
		return !strings.HasSuffix(name, ".abi0") && !strings.HasPrefix(name, "main.")
	})
	scenes := []*scene{framesScene(f), golang, newScene(f, testkit.Build(f, "tour", "musl-gcc", "-O2", "-static", "testdata/tour.c"))}
	var places [][]uint64
	for _, s := range scenes {
		places = append(places, slices.Sorted(maps.Values(s.labels)))
	}
	random := rand.NewChaCha8([32]byte{})
	for i := range 256 {
		data := make([]byte, 300)
		_, _ = random.Read(data)
		data[0] = 0
		f.Add(uint8(i), data)
	}
	var cache unwind.Cache
	f.Fuzz(func(t *testing.T, choice uint8, data []byte) {
		which := int(choice) % len(scenes)
		s, made := *scenes[which], makeWords(data, places[which])
		if len(made) <= int(stack.RIP) {
			return
		}
		s.stop(made[0], made[stack.RIP:]...)
		for r := range stack.RIP {
			if r != stack.RSP {
				s.registers.Set(r, made[1+r])
			}
		}
		if choice&64 != 0 {
			s.outside = unwind.ErrNotCopied
		}
		options := unwind.Options{FromCall: choice&128 != 0}
		backtrace := s.walk(options)
		checkSound(t, &s, backtrace)
		options.Cache = &cache
		if cached := s.walk(options); !reflect.DeepEqual(cached, backtrace) {
			t.Errorf("got %#x with a used cache, and %#x without", addresses(cached), addresses(backtrace))
		}
	})
}

func makeWords(data []byte, places []uint64) (made []uint64) {
	for ; len(data) >= 3; data = data[3:] {
		kind, number := data[0], int(data[1])|int(data[2])<<8
		place := places[number%len(places)]
		made = append(made, [...]uint64{
			place, place + uint64(kind>>3), place + uint64(kind>>3)*5, slot(number % 256), slot(number % 16),
			jitBase + uint64(number%16), uint64(number), -uint64(number),
		}[kind%8])
	}
	return made
}

// checkSound requires what holds of any walk: it goes round no circle, and every caller is in code.
func checkSound(t *testing.T, s *scene, backtrace stack.Backtrace) {
	seen := map[[2]uint64]bool{}
	for i, frame := range backtrace.Frames {
		if _, inCode := s.Code(frame.Site()); i > 0 && !frame.Exact && !inCode {
			t.Fatalf("frame %d is not in code: %#x", i, addresses(backtrace))
		}
		if seen[[2]uint64{frame.PC, frame.SP}] {
			t.Fatalf("frame %d comes twice: %#x", i, addresses(backtrace))
		}
		seen[[2]uint64{frame.PC, frame.SP}] = true
	}
}
