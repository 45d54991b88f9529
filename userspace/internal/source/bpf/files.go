package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/stackweave/stackweave/unwindtables"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

// SetFile sets a file's state.
func (k *Kernel) SetFile(key source.FileKey, state source.FileState) error {
	value := bpfFileState{Id: uint32(state.ID), LoadedEnd: state.LoadedEnd}
	switch {
	case state.Table != nil:
		value.Flags, value.TextOffset = uint16(bpfFileFlagFILE_HAS_TABLE), state.TextOffset
		stored := state.Table.(*table)
		value.Slab, value.FirstLine = uint16(stored.slab), uint32(stored.first)
	case state.NotELF:
		value.Flags = uint16(bpfFileFlagFILE_NOT_ELF)
	case state.Lost:
		value.Flags = uint16(bpfFileFlagFILE_LOST)
	}
	// If there is no room for its description, the file's frames stay native.
	if state.Runtime != nil && k.describe(state.ID, state.Runtime) == nil {
		value.Flags |= uint16(bpfFileFlagFILE_HAS_RUNTIME)
		k.needRuntime(state.Runtime.Number)
	}
	if key.Part != 0 {
		value.TextOffset = state.PartOffset
	}
	if err := k.Map("files").Put(&key, &value); err != nil {
		return fmt.Errorf("register file: %w", err)
	}
	if state.Runtime != nil && k.reloader.config.Runtimes[state.Runtime.Number].Sought {
		k.slots.seek(state.Runtime.Number)
	}
	return nil
}

func (k *Kernel) describe(id source.FileID, runtime *source.RuntimeFile) error {
	head, files := bpfRuntimeFileHead{Runtime: uint32(runtime.Number)}, k.Map("runtime_files")
	if len(runtime.Segments) > len(head.Ends) {
		return errors.New("too many segments of code")
	}
	for i, segment := range runtime.Segments {
		head.Ends[i], head.Shifts[i] = uint32(segment.Off+segment.Filesz), segment.Vaddr-segment.Off
	}
	value := make([]byte, files.ValueSize())
	size, err := binary.Encode(value, binary.NativeEndian, &head)
	if err == nil {
		_, err = binary.Encode(value[size:], binary.NativeEndian, runtime.Description)
	}
	if k.described.Store(true); err == nil {
		err = files.Update(uint32(id), value, ebpf.UpdateNoExist)
	}
	if errors.Is(err, ebpf.ErrKeyExist) {
		return nil
	}
	return err
}

// ForgetFile has the kernel announce the file again, under a new id, when it next meets it.
func (k *Kernel) ForgetFile(key source.FileKey) error {
	var state bpfFileState
	if k.described.Load() && k.Map("files").Lookup(&key, &state) == nil && bpfFileFlag(state.Flags)&bpfFileFlagFILE_HAS_RUNTIME != 0 {
		defer func() { _ = k.Map("runtime_files").Delete(state.Id) }()
	}
	if err := k.Map("files").Delete(&key); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return fmt.Errorf("forget file: %w", err)
	}
	return nil
}

// Learn gives the kernel a rule for a frame that its file's table has none for. When there is no room, the
// oldest rule goes.
func (k *Kernel) Learn(frame source.Frame, rule unwindtables.Rule) error {
	learned := k.Map("learned")
	if len(k.learned) == int(learned.MaxEntries()) {
		_ = learned.Delete(uint64(k.learned[0])) // one that is missing has left its room already
		k.learned = k.learned[1:]
	}
	err := learned.Update(uint64(frame), &rule, ebpf.UpdateNoExist)
	if err == nil {
		k.learned = append(k.learned, frame)
	} else if errors.Is(err, ebpf.ErrKeyExist) {
		return nil
	}
	return err
}
