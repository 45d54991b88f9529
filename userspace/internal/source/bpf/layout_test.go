package bpf

import (
	"reflect"
	"testing"
	"unsafe"

	"github.com/stackweave/stackweave/userspace/internal/source"
)

// Package source has its own copies of these, so that it need not know the kernel.
func TestSourceAgreesWithTheKernel(t *testing.T) {
	for name, pair := range map[string][2]uint64{
		"InFile":           {uint64(source.InFile), uint64(bpfFrameKindFRAME_FILE)},
		"AtAddress":        {uint64(source.AtAddress), uint64(bpfFrameKindFRAME_ADDRESS)},
		"FirstRuntimeKind": {uint64(source.FirstRuntimeKind), uint64(bpfFrameKindFIRST_RUNTIME_KIND)},
		"InScript":         {uint64(source.InScript), uint64(bpfFrameKindFRAME_SCRIPT)},
		"AtPosition":       {uint64(source.AtPosition), uint64(bpfFrameKindFRAME_POSITION)},
		"InKernel":         {uint64(source.InKernel), uint64(bpfFrameKindFRAME_KERNEL)},
		"LeafFrames":       {source.LeafFrames, uint64(bpfFrameLimitLEAF_FRAMES)},
		"RootFrames":       {source.RootFrames, uint64(bpfFrameLimitROOT_FRAMES)},
		"WakerTask":        {uint64(source.WakerTask), uint64(bpfWakerKindWAKER_TASK)},
		"WakerSender":      {uint64(source.WakerSender), uint64(bpfWakerKindWAKER_SENDER)},
		"WakerTrap":        {uint64(source.WakerTrap), uint64(bpfWakerKindWAKER_TRAP)},
		"WakerInterrupt":   {uint64(source.WakerInterrupt), uint64(bpfWakerKindWAKER_INTERRUPT)},
		"WakerOutside":     {uint64(source.WakerOutside), uint64(bpfWakerKindWAKER_OUTSIDE)},
		"Preempted":        {uint64(source.Preempted), uint64(bpfWakerKindWAKER_PREEMPTED)},
		"UnsentStack":      {source.UnsentStack, uint64(bpfSpecialStackSTACK_UNSENT)},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s is %d, and %d in the kernel", name, pair[0], pair[1])
		}
	}
	for ours, theirs := range map[any]any{source.Tally{}: bpfTally{}, source.FileKey{}: bpfFileKey{}} {
		for field := range reflect.TypeOf(ours).Fields() {
			if other, ok := reflect.TypeOf(theirs).FieldByName(field.Name); !ok || other.Offset != field.Offset {
				t.Errorf("%T.%s is not where the kernel has it", ours, field.Name)
			}
		}
	}
	if unsafe.Sizeof(source.Tally{}) != unsafe.Sizeof(bpfTally{}) || unsafe.Sizeof(source.FileKey{}) != unsafe.Sizeof(bpfFileKey{}) {
		t.Error("the kernel has more fields")
	}
}
