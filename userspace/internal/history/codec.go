package history

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/gzip"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

// A file is two gzip members: the totals, and then the profile. The totals are wrapped as a protocol buffer field
// that pprof does not know and so skips, which leaves the whole file a valid profile.
const (
	totalsTag      = 1000<<3 | 2
	maxTotalsBytes = 64 << 20
)

func encode(profile *stack.Profile) ([]byte, error) {
	text, err := json.Marshal(totalsOf(profile))
	if err != nil {
		return nil, fmt.Errorf("encode totals: %w", err)
	}
	var data bytes.Buffer
	member, err := gzip.NewWriterLevel(&data, gzip.StatelessCompression)
	if err != nil {
		return nil, err
	}
	_, err = member.Write(append(binary.AppendUvarint(binary.AppendUvarint(nil, totalsTag), uint64(len(text))), text...))
	if err := errors.Join(err, member.Close(), export.Write(&data, export.Pprof, profile, export.Options{EventsOnly: true})); err != nil {
		return nil, fmt.Errorf("encode a profile: %w", err)
	}
	return data.Bytes(), nil
}

// A decoder gets a file's first member, and a reader at the second.
type decoder func(first []byte, rest *bufio.Reader) (*stack.Profile, error)

func decodeProfile(_ []byte, rest *bufio.Reader) (*stack.Profile, error) { return export.Read(rest) }

// verify checks the second member's checksum, and returns an empty profile.
func verify(_ []byte, rest *bufio.Reader) (*stack.Profile, error) {
	member, err := gzip.NewReader(rest)
	if err == nil {
		_, err = io.Copy(io.Discard, member)
	}
	return &stack.Profile{}, err
}

func decode(r io.Reader, decoder decoder) (*stack.Profile, error) {
	buffered := bufio.NewReader(r)
	member, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, err
	}
	member.Multistream(false)
	first, err := io.ReadAll(io.LimitReader(member, maxTotalsBytes))
	if err != nil {
		return nil, err
	}
	if _, err := buffered.Peek(1); err != nil {
		return nil, fmt.Errorf("no profile after the totals: %w", err)
	}
	return decoder(first, buffered)
}

// errSetAside says that a file has left the index, so that what was being done can be planned again without it.
var errSetAside = errors.New("file set aside")

// read decodes a file, and sets it aside if it is damaged.
func (h *History) read(f *file, decoder decoder) (*stack.Profile, error) {
	profile, err := h.decodeFile(f, decoder)
	if err == nil {
		f.date(profile)
		return profile, nil
	}
	if !isDamage(err) {
		return nil, fmt.Errorf("read the history: %w", err)
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.index.remove(f) {
		return nil, errSetAside
	}
	h.counters.Damaged++
	if errors.Is(err, fs.ErrNotExist) {
		h.options.Log.Printf("history file %s is missing", f.name())
	} else if aside, moveErr := h.store.setAside(f.name()); moveErr != nil {
		h.options.Log.Printf("history file %s is damaged (%v) and is ignored; set it aside: %v", f.name(), err, moveErr)
	} else {
		h.options.Log.Printf("history file %s is damaged (%v) and was set aside as %s", f.name(), err, aside)
	}
	return nil, errSetAside
}

func (h *History) decodeFile(f *file, decoder decoder) (*stack.Profile, error) {
	h.mutex.Lock()
	unwritten := f.unwritten
	h.mutex.Unlock()
	if unwritten != nil {
		return decode(bytes.NewReader(unwritten), decoder)
	}
	opened, err := h.store.open(f.name())
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	return decode(opened, decoder)
}
