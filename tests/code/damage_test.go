package code

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const (
	hugeSize = 64 << 30
	// mostMegabytes leaves room for the ring buffer, which is mapped twice.
	mostMegabytes = 268
)

// image is an ELF file that is being damaged, in ways that the loader does not mind.
type image struct {
	t     *testing.T
	bytes []byte
	elf   *elf.File
	// size, if it is set, is reached with a hole.
	size int64
}

func imageOf(t *testing.T, path string) *image {
	data := readFile(t, path)
	parsed, err := elf.NewFile(bytes.NewReader(slices.Clone(data)))
	if err != nil {
		t.Fatal(err)
	}
	return &image{t: t, bytes: data, elf: parsed}
}

func (m *image) save(path string) string {
	writeFile(m.t, path, m.bytes)
	if err := os.Truncate(path, max(m.size, int64(len(m.bytes)))); err != nil {
		m.t.Fatal(err)
	}
	return path
}

func (m *image) sectionHeaders() []byte { return m.bytes[binary.LittleEndian.Uint64(m.bytes[0x28:]):] }

func (m *image) contents(name string) []byte {
	section := m.elf.Section(name)
	return m.bytes[section.Offset:][:section.FileSize]
}

func (m *image) editHeader(name string, edit func(*elf.Section64)) {
	var header elf.Section64
	stored := m.sectionHeaders()[binary.Size(header)*slices.Index(m.elf.Sections, m.elf.Section(name)):]
	_, _ = binary.Decode(stored, binary.LittleEndian, &header)
	edit(&header)
	_, _ = binary.Encode(stored, binary.LittleEndian, &header)
}

// plantBomb has sections expand to 4 GB of zeros, and claim a size of their own.
func (m *image) plantBomb(claimed uint64, names ...string) {
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	megabyte := func() []byte {
		packed.Reset()
		_, _ = writer.Write(make([]byte, 1<<20))
		_ = writer.Flush()
		return slices.Clone(packed.Bytes())
	}
	bomb, _ := binary.Append(nil, binary.LittleEndian, elf.Chdr64{Type: uint32(elf.COMPRESS_ZLIB), Size: claimed, Addralign: 1})
	bomb = slices.Concat(bomb, megabyte(), bytes.Repeat(megabyte(), 4095))
	for _, name := range names {
		m.editHeader(name, func(h *elf.Section64) {
			h.Flags, h.Off, h.Size = uint64(elf.SHF_COMPRESSED), uint64(len(m.bytes)), uint64(len(bomb))
		})
	}
	m.bytes = append(m.bytes, bomb...)
}

func scramble(data []byte) { _, _ = rand.NewChaCha8([32]byte{}).Read(data) }

var unloaded = []string{".dynamic", ".symtab", ".strtab", ".debug_frame", ".debug_info", ".debug_line", ".debug_str", ".debug_abbrev"}

var damages = map[string]func(*image){
	"truncated": func(m *image) { m.bytes = m.bytes[:m.elf.Section(".symtab").Offset+30] },
	"headers":   func(m *image) { scramble(m.sectionHeaders()) },
	"frames":    func(m *image) { scramble(m.contents(".eh_frame")); scramble(m.contents(".debug_frame")) },
	"index":     func(m *image) { scramble(m.contents(".eh_frame_hdr")[4:]) },
	"names": func(m *image) {
		for _, name := range []string{".symtab", ".debug_info", ".debug_line"} {
			scramble(m.contents(name))
		}
	},
	"huge": func(m *image) {
		m.size = hugeSize
		for _, name := range append(unloaded, ".eh_frame", ".dynsym", ".dynstr", ".note.gnu.build-id") {
			m.editHeader(name, func(h *elf.Section64) { h.Size = hugeSize - h.Off })
		}
	},
	"large": func(m *image) {
		m.size = hugeSize
		for _, name := range append(unloaded, ".eh_frame") {
			m.editHeader(name, func(h *elf.Section64) { h.Size = 200 << 20 })
		}
	},
	"bomb":       func(m *image) { m.plantBomb(4<<30, unloaded...) },
	"lying bomb": func(m *image) { m.plantBomb(60<<20, unloaded...) },
}

// Each damaged program runs beside a sound one, and both call a sound library.
func TestBadFileCostsOnlyItself(t *testing.T) {
	t.Parallel()
	testkit.NeedRoot(t)
	args := []string{"-fno-asynchronous-unwind-tables", "-DNANOSECONDS=40000000", "linked.c", buildLibrary(t)}
	sound, victim := glibc.build(t, args...), glibc.build(t, append(args, "-g")...)
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			m := imageOf(t, victim)
			damage(m)
			directory := t.TempDir()
			damaged, output := m.save(filepath.Join(directory, "damaged")), filepath.Join(directory, "profile.folded")
			requireBounded(t, "record", "-F", frequency, "-o", output, "--", "sh", "-c", `"$0" near; "$1" near`, damaged, sound)
			profile := testkit.ReadFolded(t, output).Without(outsideWork)
			recording{Folded: profile.Matching("^program;")}.requireChain(t, acrossFiles)
			// What it has lost in rows, its instructions make up for.
			recording{Folded: profile.Matching("^damaged;")}.requireChain(t, oneFrame+";__libc_start_main"+anyFrames).requireSeen(t, "calls_back")
			// As a command, it is read ahead.
			requireBounded(t, "record", "-o", output, "--", damaged, "through_plt")
			requireBounded(t, "tables", damaged)
		})
	}
}

func requireBounded(t *testing.T, args ...string) {
	t.Helper()
	cmd, weigh := testkit.Weighed(t, testkit.Stackweave(t), args...)
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	peak := weigh()
	t.Logf("%s took %d MB and %v of CPU time", args[0], peak, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	if peak > mostMegabytes {
		t.Errorf("%s took %d MB", args, peak)
	}
}
