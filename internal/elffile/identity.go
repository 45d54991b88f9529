package elffile

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"io"
)

const noteGoBuildID = 4

// Hash returns OpenTelemetry's hash of any file's head, tail and length, in hex, or "" if they cannot be read.
func Hash(r io.ReaderAt, size int64) string {
	end := make([]byte, min(max(size, 0), 4096))
	hash := sha256.New()
	for _, offset := range []int64{0, size - int64(len(end))} {
		if n, _ := r.ReadAt(end, offset); n < len(end) {
			return ""
		}
		hash.Write(end)
	}
	hash.Write(binary.BigEndian.AppendUint64(nil, uint64(size)))
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// GoBuildID returns what "go tool buildid" prints, or "".
func (f *File) GoBuildID() string {
	at := func(offset, size uint64) string {
		notes, _ := f.Bytes(offset, min(size, 4096)) // notes that cannot be read hold no id
		return string(idIn(notes, "Go\x00\x00", noteGoBuildID))
	}
	if s := f.Section(".note.go.buildid"); s != nil {
		return at(s.Offset, s.FileSize)
	}
	for _, p := range f.Progs {
		if p.Type == elf.PT_NOTE && len(f.Sections) == 0 {
			if id := at(p.Off, p.Filesz); id != "" {
				return id
			}
		}
	}
	return ""
}
