package source

import (
	"debug/elf"
	"os"

	"golang.org/x/sys/unix"
)

// FileID stands for a file in frames. A source gives those below FirstOwnFileID, and the file cache the rest.
type FileID uint32

// FirstOwnFileID is KERNEL_FILE_IDS.
const FirstOwnFileID FileID = 1 << 27

// FileKey is a file's identity. The zero key is the vDSO's.
// It is laid out as struct file_key, which explains the last three fields.
type FileKey struct {
	Inode, Size                 uint64
	ModifiedSeconds             int64
	ModifiedNanoseconds, Device uint32
	Instance                    uint64
	InMemory, Part              uint32
}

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
	Table Table
	// TextOffset is where the first executable segment starts. It counts once there is a table.
	TextOffset uint32
	// LoadedEnd is the offset from which on a mapping is not of this file, but of a part.
	// PartOffset is for a part: it is where the mapping starts in that.
	LoadedEnd, PartOffset uint32
	// NotELF code is walked as a JIT's is. A Lost file ends the walk.
	NotELF, Lost bool
	// Runtime is nil unless the file holds one that the kernel is told of.
	Runtime *RuntimeFile
}

// RuntimeFile describes the runtime in a file.
type RuntimeFile struct {
	Number int
	// Description points at a struct with the layout of the runtime's NAME_build.
	Description any
	// Segments are the file's executable ones, in order.
	Segments []*elf.Prog
}
