package kernel

import (
	"errors"
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/unwindtables"
)

// FileID stands for a file in frames. The kernel gives those below FirstOwnFileID, and user space the rest.
type FileID uint32

// FirstOwnFileID is KERNEL_FILE_IDS.
const FirstOwnFileID FileID = 1 << 27

// FileKey is a file's identity. The zero key is the vDSO's.
type FileKey = bpfFileKey

// KeyOf returns the key of a file. On overlayfs and btrfs the kernel finds another device or inode than stat does.
func KeyOf(stat *unix.Stat_t) FileKey {
	const minorBits = 20
	return FileKey{
		Inode: stat.Ino, Size: uint64(stat.Size), Device: unix.Major(stat.Dev)<<minorBits | unix.Minor(stat.Dev),
		ModifiedSeconds: stat.Mtim.Sec, ModifiedNanoseconds: uint32(stat.Mtim.Nsec),
	}
}

// PartKey returns the key of the ELF file, within another file or in memory, that is mapped from an offset.
func PartKey(whole FileKey, offset uint32) FileKey {
	whole.Part = offset/uint32(os.Getpagesize()) + 1
	return whole
}

// FileState is what a walk is to know of a file.
type FileState struct {
	ID FileID
	// Table is nil until the file has one.
	Table *Place
	// TextOffset is where the first executable segment starts. It counts once there is a table.
	TextOffset uint32
	// LoadedEnd is the offset from which on a mapping is not of this file, but of a part.
	// PartOffset is for a part: it is where the mapping starts in that.
	LoadedEnd, PartOffset uint32
	// NotELF code is walked as a JIT's is. A Lost file ends the walk.
	NotELF, Lost bool
}

// SetFile sets a file's state.
func (k *Kernel) SetFile(key FileKey, state FileState) error {
	value := bpfFileState{Id: uint32(state.ID), LoadedEnd: state.LoadedEnd}
	switch {
	case state.Table != nil:
		value.Flags, value.TextOffset = uint16(bpfFileFlagFILE_HAS_TABLE), state.TextOffset
		value.Slab, value.FirstLine = uint16(state.Table.slab), uint32(state.Table.first)
	case state.NotELF:
		value.Flags = uint16(bpfFileFlagFILE_NOT_ELF)
	case state.Lost:
		value.Flags = uint16(bpfFileFlagFILE_LOST)
	}
	if key.Part != 0 {
		value.TextOffset = state.PartOffset
	}
	if err := k.Map("files").Put(&key, &value); err != nil {
		return fmt.Errorf("register file: %w", err)
	}
	return nil
}

// ForgetFile has the kernel announce the file again, under a new id, when it next meets it.
func (k *Kernel) ForgetFile(key FileKey) error {
	if err := k.Map("files").Delete(&key); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return fmt.Errorf("forget file: %w", err)
	}
	return nil
}

// Learn gives the kernel a rule for a frame that its file's table has none for.
func (k *Kernel) Learn(frame Frame, rule unwindtables.Rule) error {
	return k.Map("learned").Put(uint64(frame), &rule)
}
