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
	"syscall"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/tally"
	"github.com/stackweave/stackweave/userspace/stack"
)

// A file is two gzip members: the totals, and then the profile. The totals are wrapped as a protocol buffer field
// that pprof does not know and so skips, which leaves the whole file a valid profile.
const (
	totalsTag      = 1000<<3 | 2
	maxTotalsBytes = 64 << 20
)

// totals lets the timeline be drawn without reading stacks.
type totals struct {
	Events    []eventType     `json:"events"`
	Processes []processTotals `json:"processes"`
}

type eventType struct {
	Event  string        `json:"event"`
	Unit   string        `json:"unit"`
	Period time.Duration `json:"period"`
}

type processTotals struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Values []int64           `json:"values"`
}

func totalsOf(profile *stack.Profile) totals {
	bare := stack.Profile{Types: profile.Types, Samples: make([]stack.Sample, len(profile.Samples))}
	for i, sample := range profile.Samples {
		sample.Stack = nil
		bare.Samples[i] = sample
	}
	sum := tally.New(mergedFile)
	sum.Add(&bare, tally.Filter{})
	summed := sum.Profile()
	var t totals
	for _, sampleType := range summed.Types {
		t.Events = append(t.Events, eventType(sampleType))
	}
	for _, sample := range summed.Samples {
		t.Processes = append(t.Processes, processTotals{sample.Process, sample.Labels, sample.Values})
	}
	return t
}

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

// decodeTotals returns a profile whose samples have no stacks.
func decodeTotals(first []byte, _ *bufio.Reader) (*stack.Profile, error) {
	field, ok := bytes.CutPrefix(first, binary.AppendUvarint(nil, totalsTag))
	_, lengthBytes := binary.Uvarint(field)
	if !ok || lengthBytes <= 0 {
		return nil, errors.New("no totals")
	}
	var t totals
	if err := json.Unmarshal(field[lengthBytes:], &t); err != nil {
		return nil, err
	}
	profile := &stack.Profile{}
	for _, event := range t.Events {
		profile.Types = append(profile.Types, stack.SampleType(event))
	}
	for _, process := range t.Processes {
		if len(process.Values) != len(t.Events) {
			return nil, errors.New("totals do not match their events")
		}
		profile.Samples = append(profile.Samples, stack.Sample{Process: process.Name, Labels: process.Labels, Values: process.Values})
	}
	return profile, nil
}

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
		profile.Start, profile.Duration = time.UnixMilli(f.start), time.Duration(f.end-f.start)*time.Millisecond
		return profile, nil
	}
	missing := errors.Is(err, fs.ErrNotExist)
	// Running out of descriptors, say, is no fault of the file's.
	if _, system := errors.AsType[*fs.PathError](err); system && !missing && !errors.Is(err, syscall.EIO) {
		return nil, fmt.Errorf("read the history: %w", err)
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.index.remove(f) {
		return nil, errSetAside
	}
	h.counters.Damaged++
	if missing {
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
	opened, err := h.store.root.Open(f.name())
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	return decode(opened, decoder)
}
