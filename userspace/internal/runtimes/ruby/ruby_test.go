package ruby

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "ruby_build", description{})
}

// memory starts at address zero, so that small numbers are pointers.
type memory []byte

func (m memory) Read(address uint64, into []byte) error {
	if address > uint64(len(m)) || uint64(len(into)) > uint64(len(m))-address {
		return errors.New("not mapped")
	}
	copy(into, m[address:])
	return nil
}

// oneMethod is a thread of Ruby 3.4 that is in Farm#plough.
func oneMethod() memory {
	m := make(memory, 1024)
	for address, words := range map[int][]uint64{
		0:   {0, 16, 24, 32, 128, 17, 208}, // the way to the context, and that
		128: {512, 0, inMethod | isLocal | endsRun},
		208: {16, 0, 272, 0, 144},
		272: {sequenceType, 0, 320},
		320: {4 << 32, 8, 0, 0, 0, 0, 0, 0, 600, 0, 640, 7, 0, 0, 720, 0, 1},
		512: {methodType, 0, 552, 0, 768},
		600: {stringType, 0, 7},
		640: {stringType, 0, 6},
		680: {stringType, 0, 4},
		720: {9},
		768: {classType},
		920: {680},
	} {
		for i, word := range words {
			binary.LittleEndian.PutUint64(m[address+8*i:], word)
		}
	}
	copy(m[624:], "farm.rb")
	copy(m[664:], "plough")
	copy(m[704:], "Farm")
	return m
}

func namesIn(m memory, version layout) (names []string) {
	b := &build{description: description{Context: runtimes.ThreadLocal{Shift: 16}, layout: version}}
	if version.Minor == 301 {
		b.ClassPathID = 8
	}
	in := &runtimes.Instance{Build: b, Memory: m, Codes: &runtimes.Codes{}}
	for _, run := range b.Chain(in, &stack.Registers{FSBase: 8}).Runs {
		for location := range in.Locations(run, nil) {
			for _, line := range location.Lines {
				names = append(names, line.Function)
			}
		}
	}
	return names
}

func FuzzChain(f *testing.F) {
	if names := namesIn(oneMethod(), layouts[3]); len(names) != 2 || names[0] != "plough (farm.rb)" || names[1] != "Farm#" {
		f.Fatalf("the seed reads %q", names)
	}
	for version := range layouts {
		f.Add([]byte(oneMethod()), uint8(version))
	}
	f.Fuzz(func(_ *testing.T, data []byte, version uint8) { namesIn(data, layouts[int(version)%len(layouts)]) })
}
