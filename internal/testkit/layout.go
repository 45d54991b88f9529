package testkit

import (
	"encoding/binary"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
)

// RequireKernelLayout fails the test unless a struct, as encoding/binary writes it, has the fields of one in the BPF
// object at their offsets. Names are compared without case and underscores.
func RequireKernelLayout(t testing.TB, name string, value any) {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	types, err := btf.LoadSpec(filepath.Join(here, "../../../userspace/internal/source/bpf/bpf_x86_bpfel.o"))
	var theirs *btf.Struct
	if err == nil {
		err = types.TypeByName(name, &theirs)
	}
	if err != nil {
		t.Fatal(err)
	}
	ours := map[string]uint32{}
	addOffsets(ours, reflect.TypeOf(value), 0)
	for _, member := range theirs.Members {
		if at, ok := ours[strings.ReplaceAll(member.Name, "_", "")]; (!ok || at != member.Offset.Bytes()) && !strings.HasPrefix(member.Name, "unused") {
			t.Errorf("%s.%s is at %d in C, and at %d in Go (found: %t)", name, member.Name, member.Offset.Bytes(), at, ok)
		}
	}
	if size := binary.Size(value); size < 0 || size > int(theirs.Size) {
		t.Errorf("%s has %d bytes in C, and %d in Go", name, theirs.Size, size)
	}
}

func addOffsets(offsets map[string]uint32, of reflect.Type, at uint32) {
	for field := range of.Fields() {
		if offsets[strings.ToLower(field.Name)] = at; field.Anonymous {
			addOffsets(offsets, field.Type, at)
		}
		at += uint32(binary.Size(reflect.Zero(field.Type).Interface()))
	}
}
