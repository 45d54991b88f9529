package hotspot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/elffile"
	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

func TestDescriptionIsTheKernels(t *testing.T) {
	testkit.RequireKernelLayout(t, "hotspot_build", description{})
}

func debianImage(t testing.TB) []byte {
	image, err := os.ReadFile("/usr/lib/jvm/java-17-openjdk-amd64/lib/server/libjvm.so")
	if err != nil {
		testkit.Skip(t, "%v", err)
	}
	return image
}

func open(t testing.TB, image []byte) *runtimes.File {
	file, err := elffile.Open(bytes.NewReader(image), int64(len(image)))
	if err != nil {
		t.Fatal(err)
	}
	return &runtimes.File{ELF: file}
}

func TestWhatCannotBeReadSaysWhy(t *testing.T) {
	image := debianImage(t)
	file := open(t, image)
	version, _ := file.ELF.OffsetOf(readTables(file.ELF).fields["Abstract_VM_Version::_vm_major_version"])
	newer := slices.Clone(image)
	newer[version] = 99
	for want, changed := range map[string][]byte{
		"Java 99":         newer,
		"_orig_pc_offset": bytes.ReplaceAll(image, []byte("_orig_pc_offset"), []byte("_next_pc_offset")),
	} {
		_, err := recognise(open(t, changed))
		if unread, ok := errors.AsType[*runtimes.Unread](err); !ok || !strings.Contains(unread.Error(), want) {
			t.Errorf("got %v, want a note about %s", err, want)
		}
	}
}

// repeated is memory in which every address is readable.
type repeated []byte

func (r repeated) Read(address uint64, into []byte) error {
	for i := range into {
		into[i] = r[(address+uint64(i))%uint64(len(r))]
	}
	return nil
}

func TestModifiedUTF8(t *testing.T) {
	b := build{description: description{symbolText: 2}}
	for text, want := range map[string]string{
		"größe": "größe", "\xed\xa0\xb5\xed\xb1\xa5": "𝑥", "a\xc0\x80": "a\x00", "a\x00": "", "\xe8\xae": "", "\x80": "",
	} {
		if got := b.readSymbol(&runtimes.Reader{Memory: repeated(append([]byte{byte(len(text)), 0}, text...))}, 0); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

// In this memory every address is a method, with names of 257 bytes and a table of lines that never ends.
func TestInlinedMethodsTakeBoundedMemory(t *testing.T) {
	s := scopeReader{build: &build{description: description{ConstantBytes: wordSize}, hasLines: 1}, codes: new(runtimes.Codes), memory: repeated{1}, methodAt: map[uint64]int{}}
	read := 0
	for address := range uint64(64) {
		if m := s.method(address); m >= 0 && len(s.methods[m].lines) == maxLineEntries {
			read++
		}
	}
	if read != maxMethodBytes/(8*maxLineEntries) {
		t.Errorf("%d of the largest methods were read for one nmethod", read)
	}
}

// FuzzCode reads each kind of code, and the code cache, from memory that holds anything.
func FuzzCode(f *testing.F) {
	found, err := recognise(open(f, debianImage(f)))
	if err != nil {
		f.Fatal(err)
	}
	b, random := found.(*build), rand.New(rand.NewPCG(1, 2))
	for range 6 {
		var memory []byte
		for range 256 {
			memory = binary.LittleEndian.AppendUint32(memory, random.Uint32N(1<<random.UintN(8)))
		}
		f.Add(memory, random.Uint64N(128)*wordSize)
	}
	f.Fuzz(func(t *testing.T, data []byte, address uint64) {
		if len(data) == 0 {
			return
		}
		in := &runtimes.Instance{Build: b, Memory: repeated(data), Codes: new(runtimes.Codes)}
		r := &runtimes.Reader{Memory: in.Memory}
		blob, _ := b.readBlob(in.Memory, address)
		head := b.readMethodHead(r, address)
		for _, mark := range []uint32{blob.Print, head.print} {
			if code, err := b.ReadCode(in, source.CodeID{Address: address, Print: mark}); err == nil {
				code.Locate(uint32(address))
			}
		}
		if _, err := b.ReadCode(in, source.CodeID{Address: address, Print: blob.Print ^ 1}); err == nil {
			t.Error("code with another print was read")
		}
		if code := b.readCompiled(r, &blob, in.Codes); code != nil {
			code.Locate(uint32(address))
		}
		cache := b.openCodeCache(in.Memory, address)
		cache.findBlob(address)
		cache.shapeAt(address, true)
	})
}
