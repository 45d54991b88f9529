package export

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/internal/wire"
	"github.com/stackweave/stackweave/userspace/stack"
)

const (
	maxInlined = 1024 // lines in one location
	maxLabels  = 1024 // on one sample
	maxNotes   = 100
)

// pprofReader takes one pass over the file for each table, since they may come in any order.
type pprofReader struct {
	wire.Decoder
	budget
	data    []byte
	profile stack.Profile
	// ours is set if the file has Stackweave's fields.
	ours      bool
	strings   []string
	objects   map[uint64]*stack.Object
	functions map[uint64]readFunction
	// Writers number locations from 1 without gaps, as a rule. The map is for those that don't.
	locations      []*stack.Location
	otherLocations map[uint64]*stack.Location
	labelSets      map[string]*stack.Sample
	// lines and labels count those that were read.
	lines, labels int
	// program names the process of a foreign sample that has no label for it.
	program string
	// The file's default_sample_type, drop_frames and keep_frames.
	chosen, drop, keep string
	// restated is set if the last type is one that we added, and no event.
	restated bool

	stack      []*stack.Location
	numbers    []int64
	labelBytes wire.Message
	stackArena stacktable.Arena[*stack.Location]
	valueArena stacktable.Arena[int64]
}

func readPprof(data []byte) (*stack.Profile, error) {
	r := pprofReader{
		data: data, objects: map[uint64]*stack.Object{},
		otherLocations: map[uint64]*stack.Location{}, labelSets: map[string]*stack.Sample{},
	}
	samples := r.survey()
	clock := r.header()
	r.each(profileMapping, r.mapping)
	r.each(profileFunction, r.function)
	r.each(profileLocation, r.location)
	if r.Err == nil {
		r.profile.Samples = make([]stack.Sample, 0, samples)
	}
	r.each(profileSample, r.sample)
	if r.Err != nil {
		return nil, fmt.Errorf("not a valid pprof file: %w", r.Err)
	}
	if err := cmp.Or(r.settleTypes(clock), dropFrames(&r.profile, r.drop, r.keep)); err != nil {
		return nil, err
	}
	return &r.profile, nil
}

// settleTypes leaves one type for each event, and finds the one to show first.
func (r *pprofReader) settleTypes(clock stack.SampleType) error {
	p := &r.profile
	if !r.ours {
		return adoptTypes(p, clock, r.chosen)
	}
	if r.restated && len(p.Types) > 1 {
		dropLastType(p)
	}
	// We name the first event when nobody chose one, as pprof would otherwise show the last.
	if i := slices.IndexFunc(p.Types, func(t stack.SampleType) bool { return standardName(t.Event) == r.chosen }); i > 0 {
		p.DefaultEvent = p.Types[i].Event
	} else if len(p.Types) == 2 && p.Types[1].Event == p.Types[0].Event+stack.ObjectsSuffix {
		p.DefaultEvent = p.Types[0].Event
	}
	return nil
}

// survey checks the size of each table, reads the strings, and returns the number of samples.
func (r *pprofReader) survey() int {
	var counts [profileComment + 1]int
	for field := range r.Fields(r.data) {
		r.ours = r.ours || field.Number == profileRevision
		if field.Number <= profileComment {
			counts[field.Number]++
			r.Fail(checkCount("entries in a table", counts[field.Number]))
		}
	}
	// The counts are not yet known to be of real entries, so only so much room is made for them.
	const mostReserved = 1 << 16
	r.strings = make([]string, 0, min(counts[profileString], mostReserved))
	r.functions = make(map[uint64]readFunction, min(counts[profileFunction], mostReserved))
	r.locations = make([]*stack.Location, 0, min(counts[profileLocation], mostReserved))
	r.each(profileString, func(text []byte) { r.strings = append(r.strings, string(text)) })
	if len(r.strings) == 0 || r.strings[0] != "" {
		r.Fail(errors.New("no string table"))
	}
	if counts[profileSampleType] == 0 || counts[profileSampleType] > maxTypes {
		r.Fail(fmt.Errorf("%d sample types, not 1 to %d", counts[profileSampleType], maxTypes))
	}
	return counts[profileSample]
}

func (r *pprofReader) each(number protowire.Number, read func([]byte)) {
	for field := range r.Fields(r.data) {
		if field.Number == number {
			read(field.Bytes)
		}
	}
}

// scalars holds the integer fields of a small message: pprof's and ours.
type scalars struct {
	standard [mappingHasInlines + 1]uint64
	own      [typeRestated - firstOwnField + 1]uint64
}

func (r *pprofReader) scalars(message []byte) (s scalars) {
	for field := range r.Fields(message) {
		if n := int(field.Number); n < len(s.standard) {
			s.standard[n] = field.Value
		} else if n -= firstOwnField; r.ours && n >= 0 && n < len(s.own) {
			s.own[n] = field.Value
		}
	}
	return s
}

func (s *scalars) get(field int) uint64 {
	if field >= firstOwnField {
		return s.own[field-firstOwnField]
	}
	return s.standard[field]
}

func (r *pprofReader) text(index uint64) string {
	if index >= uint64(len(r.strings)) {
		r.Fail(fmt.Errorf("no string %d", index))
		return ""
	}
	return r.strings[index]
}

// header reads the fields of the profile itself, and returns its period type with the period.
func (r *pprofReader) header() (clock stack.SampleType) {
	p := &r.profile
	for field := range r.Fields(r.data) {
		switch field.Number {
		case profileSampleType:
			p.Types = append(p.Types, r.sampleType(field.Bytes))
			s := r.scalars(field.Bytes)
			r.restated = s.get(typeRestated) != 0
		case profileDefaultType:
			r.chosen = r.text(field.Value)
		case profileDropFrames:
			r.drop = r.text(field.Value)
		case profileKeepFrames:
			r.keep = r.text(field.Value)
		case profilePeriodType:
			t := r.sampleType(field.Bytes)
			clock.Event, clock.Unit = t.Event, t.Unit
		case profilePeriod:
			clock.Period = time.Duration(field.Value)
		case profileTime:
			if field.Value != 0 {
				p.Start = time.Unix(0, int64(field.Value))
			}
		case profileDuration:
			p.Duration = time.Duration(field.Value)
		case profileComment:
			for index := range r.Varints(field) {
				if len(p.Notes) < maxNotes {
					p.Notes = append(p.Notes, r.text(index))
				}
			}
		}
	}
	return clock
}

func (r *pprofReader) sampleType(message []byte) stack.SampleType {
	s := r.scalars(message)
	unit := s.get(typeOwnUnit)
	if unit == 0 {
		unit = s.get(typeUnit)
	}
	return stack.SampleType{
		Event: r.text(cmp.Or(s.get(typeEvent), s.get(typeName))), Unit: r.text(unit),
		Period: time.Duration(s.get(typePeriod)), Gauge: s.get(typeGauge) != 0,
	}
}

func (r *pprofReader) mapping(message []byte) {
	s := r.scalars(message)
	object := &stack.Object{
		Path: r.text(s.get(mappingFile)), BuildID: r.text(s.get(mappingBuildID)),
		GoBuildID: r.text(s.get(mappingGoBuildID)), FileHash: r.text(s.get(mappingFileHash)),
		Start: s.get(mappingStart), Limit: s.get(mappingLimit), Offset: s.get(mappingOffset),
		Excerpt: r.text(s.get(mappingExcerpt)), StandIns: s.get(mappingStandIns) != 0,
	}
	if len(r.objects) == 0 && !r.ours {
		r.program = object.Path[strings.LastIndexByte(object.Path, '/')+1:]
	}
	r.objects[s.get(mappingID)] = object
}

type readFunction struct {
	name, systemName, pkg, file string
	startLine                   int
}

func (r *pprofReader) function(message []byte) {
	s := r.scalars(message)
	f := readFunction{
		name: r.text(s.get(functionName)), systemName: r.text(s.get(functionSystemName)), pkg: r.text(s.get(functionPackage)),
		file: r.text(s.get(functionFile)), startLine: int(s.get(functionStartLine)),
	}
	if s.get(functionUnnamed) != 0 {
		f.name = ""
	} else if f.name == "" {
		f.name = f.systemName
	}
	r.functions[s.get(functionID)] = f
}

func (r *pprofReader) location(message []byte) {
	s := r.scalars(message)
	l := &stack.Location{
		Object: r.objects[s.get(locationMapping)], Address: s.get(locationAddress),
		Kind: stack.Kind(s.get(locationKind)), Approximate: s.get(locationApproximate) != 0,
	}
	if l.Kind > stack.Script {
		l.Kind = stack.Native // from a later release
	}
	if size := s.get(locationSize); size != 0 {
		l.FunctionStart = l.Address - s.get(locationBefore)
		l.FunctionEnd = l.FunctionStart + size
	}
	for field := range r.Fields(message) {
		if field.Number == locationLine {
			r.line(l, field.Bytes)
		}
	}
	if len(l.Lines) == 1 && l.Lines[0] == (stack.Line{}) {
		l.Lines = nil
	}
	if !r.ours {
		guessKind(l)
	}
	if id := s.get(locationID); id == uint64(len(r.locations)+1) {
		r.locations = append(r.locations, l)
	} else {
		r.otherLocations[id] = l
	}
}

func (r *pprofReader) line(l *stack.Location, message []byte) {
	s := r.scalars(message)
	f, known := r.functions[s.get(lineFunction)]
	if !known && s.get(lineFunction) != 0 {
		r.Fail(fmt.Errorf("no function %d", s.get(lineFunction)))
	}
	if l.Approximate {
		f.name = strings.TrimSuffix(f.name, "~")
	}
	l.Lines = append(l.Lines, stack.Line{
		Function: f.name, SystemName: f.systemName, Package: f.pkg, File: f.file, StartLine: f.startLine,
		Line: int(s.get(lineNumber)), Column: int(s.get(lineColumn)),
	})
	r.lines++
	r.Fail(checkCount("lines", r.lines))
	if len(l.Lines) > maxInlined {
		r.Fail(fmt.Errorf("more than %d inlined calls at one address", maxInlined))
	}
}

func (r *pprofReader) sample(message []byte) {
	r.stack, r.numbers, r.labelBytes = r.stack[:0], r.numbers[:0], r.labelBytes[:0]
	frames := 0
	for field := range r.Fields(message) {
		switch field.Number {
		case sampleLocation:
			frames += r.extendStack(field)
		case sampleValue:
			for value := range r.Varints(field) {
				if len(r.numbers) <= maxTypes {
					r.numbers = append(r.numbers, int64(value))
				}
			}
		case sampleLabel:
			r.labelBytes.Bytes(sampleLabel, field.Bytes)
		}
	}
	if len(r.numbers) != len(r.profile.Types) {
		r.Fail(fmt.Errorf("a sample does not have %d values, one for each type", len(r.profile.Types)))
		return
	}
	r.Fail(r.spendSample(frames, r.numbers...))
	sample := *r.labelled()
	sample.Stack, sample.Values = r.stackArena.Clone(r.stack), r.valueArena.Clone(r.numbers)
	r.profile.Samples = append(r.profile.Samples, sample)
}

// extendStack returns the number of frames that it added, inlined calls included.
func (r *pprofReader) extendStack(field wire.Field) (frames int) {
	for id := range r.Varints(field) {
		var l *stack.Location
		if id-1 < uint64(len(r.locations)) {
			l = r.locations[id-1]
		} else if l = r.otherLocations[id]; l == nil {
			r.Fail(fmt.Errorf("no location %d", id))
			break
		}
		if len(r.stack) == maxDepth {
			r.Fail(errTooDeep)
			break
		}
		r.stack, frames = append(r.stack, l), frames+l.Depth()
	}
	return frames
}

// labelled returns a sample that has only the labels which were just read. Equal labels share their map.
func (r *pprofReader) labelled() *stack.Sample {
	if sample := r.labelSets[string(r.labelBytes)]; sample != nil {
		return sample
	}
	sample := &stack.Sample{Process: r.program}
	hasProcess, hasThread := false, false
	for field := range r.Fields(r.labelBytes) {
		s := r.scalars(field.Bytes)
		switch key, text, number := r.text(s.get(labelKey)), r.text(s.get(labelText)), int(s.get(labelNumber)); {
		case s.get(labelOfContext) != 0:
			if sample.Context == nil {
				sample.Context = map[string]string{}
			}
			sample.Context[key] = text
		case key == pidLabel && number != 0:
			sample.PID = number
		case key == tidLabel && number != 0:
			sample.TID = number
		case number != 0: // such as the size of a heap object
		case !hasProcess && (key == processLabel || !r.ours && key == "comm"):
			sample.Process, hasProcess = text, true
		case !hasThread && key == threadLabel:
			sample.Thread, hasThread = text, true
		case sample.Labels == nil:
			sample.Labels = map[string]string{key: text}
		default:
			sample.Labels[key] = text
		}
		if r.labels++; r.labels > maxEntries || len(sample.Labels)+len(sample.Context) > maxLabels {
			r.Fail(errors.New("too many labels"))
		}
	}
	r.labelSets[string(r.labelBytes)] = sample
	return sample
}
