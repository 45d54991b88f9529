package export

import (
	"bufio"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/internal/wire"
	"github.com/stackweave/stackweave/userspace/stack"
)

// pprofWriter streams the samples first and the tables that they refer to after them.
type pprofWriter struct {
	dictionary
	out io.Writer
	err error
	// pending holds fields of the profile that are not yet compressed. The other two are scratch space.
	pending, message, part wire.Message
	labels                 map[labelSet]wire.Message
	hasLines               map[uint64]bool
	// If tick is not zero, each sample ends in one more value: that of the column clock, times tick.
	clock int
	tick  int64
}

// cpuTime is the type that Go's compiler looks for in a profile. It knows no event by our names.
var cpuTime = stack.SampleType{Event: "cpu", Unit: "nanoseconds"}

// clockColumn returns the index of the event that samples CPU time, or -1.
func clockColumn(types []stack.SampleType) int {
	return slices.IndexFunc(types, func(t stack.SampleType) bool {
		return strings.HasPrefix(t.Event, "cpu-clock") || strings.HasPrefix(t.Event, "task-clock")
	})
}

// restateClock has the writer add cpuTime, if the profile has a CPU clock and room for it.
func (e *pprofWriter) restateClock(p *stack.Profile) {
	if e.clock = clockColumn(p.Types); e.clock < 0 || len(p.Types) >= maxTypes || slices.Contains(stacktable.Events(p.Types), cpuTime.Event) {
		return
	}
	if tick := stacktable.Nanoseconds(p.Types[e.clock]); tick > 0 && scalable(p.Samples, e.clock, tick) {
		e.tick = tick
	}
}

// A compressor costs more to set up than a small profile costs to write, and the agent pushes many in a row.
var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for a bad level
	return compressor
}}

func writePprof(w *bufio.Writer, p *stack.Profile, options Options) (err error) {
	if options.Base != nil {
		if p, err = withNegatedBase(p, options.Base); err != nil {
			return err
		}
	}
	zipped := compressors.Get().(*gzip.Writer)
	defer compressors.Put(zipped)
	zipped.Reset(w)
	e := pprofWriter{out: zipped, labels: map[labelSet]wire.Message{}, hasLines: map[uint64]bool{}}
	if !options.EventsOnly {
		e.restateClock(p)
	}
	e.header(p, options.event(p))
	for i := range p.Samples {
		e.sample(&p.Samples[i])
	}
	e.tables()
	if e.flush(); e.err != nil {
		return e.err
	}
	return zipped.Close()
}

// withNegatedBase returns a difference in the way of pprof's -diff_base: the base's samples are labelled and negative.
func withNegatedBase(p, base *stack.Profile) (*stack.Profile, error) {
	base, err := stacktable.Restate(base, p.Types)
	if err != nil {
		return nil, err
	}
	for column := range base.Types {
		scaleColumn(base.Samples, column, -1)
	}
	labels := map[string]string{"pprof::base": "true"}
	for i := range base.Samples {
		base.Samples[i].Labels = labels
	}
	difference := *p
	difference.Samples = slices.Concat(p.Samples, base.Samples)
	return &difference, nil
}

func scaleColumn(samples []stack.Sample, column int, factor int64) {
	for i := range samples {
		samples[i].Values[column] *= factor
	}
}

// emit ends the message and adds it to the profile.
func (e *pprofWriter) emit(field protowire.Number) {
	e.pending.Bytes(field, e.message)
	e.message = e.message[:0]
	if len(e.pending) >= 4<<10 {
		e.flush()
	}
}

// nest ends the part and adds it to the message.
func (e *pprofWriter) nest(field protowire.Number) {
	e.message.Bytes(field, e.part)
	e.part = e.part[:0]
}

func (e *pprofWriter) flush() {
	if e.err == nil {
		_, e.err = e.out.Write(e.pending)
	}
	e.pending = e.pending[:0]
}

// periodOf returns what one sample stands for.
func periodOf(types []stack.SampleType) (name, unit string, period int64) {
	for _, t := range types {
		if t.Period > 0 {
			return "cpu", "nanoseconds", int64(t.Period)
		}
	}
	if len(types) > 0 && memoryTypes[types[0].Event] != "" {
		return "space", "bytes", 1
	}
	return "samples", "count", 1
}

func (e *pprofWriter) header(p *stack.Profile, shown string) {
	for _, t := range p.Types {
		e.message.Uint(typeName, e.text(standardName(t.Event)))
		e.message.Uint(typeUnit, e.text(standardUnit(t)))
		e.message.Uint(typeOwnUnit, e.text(t.Unit))
		e.message.Int(typePeriod, int64(t.Period))
		e.message.Bool(typeGauge, t.Gauge)
		if standardName(t.Event) != t.Event {
			e.message.Uint(typeEvent, e.text(t.Event))
		}
		e.emit(profileSampleType)
	}
	if e.tick != 0 {
		e.message.Uint(typeName, e.text(cpuTime.Event))
		e.message.Uint(typeUnit, e.text(cpuTime.Unit))
		e.message.Bool(typeRestated, true)
		e.emit(profileSampleType)
	}
	name, unit, period := periodOf(p.Types)
	e.message.Uint(typeName, e.text(name))
	e.message.Uint(typeUnit, e.text(unit))
	e.emit(profilePeriodType)
	e.pending.Int(profilePeriod, period)
	e.pending.Uint(profileDefaultType, e.text(standardName(shown)))
	e.pending.Uint(profileRevision, 1)
	if !p.Start.IsZero() {
		e.pending.Int(profileTime, p.Start.UnixNano())
	}
	e.pending.Int(profileDuration, int64(p.Duration))
	for _, note := range p.Notes {
		e.pending.Uint(profileComment, e.text(note))
	}
	if program := mainProgram(p); program != nil {
		e.objects.of(*program) // pprof takes the first mapping for the program
	}
}

// mainProgram returns the executable of the heaviest sample that has one.
func mainProgram(p *stack.Profile) (program *stack.Object) {
	heaviest := int64(-1)
	for i := range p.Samples {
		sample := &p.Samples[i]
		if sample.Values[0] <= heaviest {
			continue
		}
		for _, l := range sample.Stack {
			if l.Object != nil && l.Kind != stack.Kernel && isProgram(l.Object.Path) {
				program, heaviest = l.Object, sample.Values[0]
				break
			}
		}
	}
	return program
}

func isProgram(file string) bool {
	return file != "" && file[0] != '[' && !strings.Contains(path.Base(file), ".so")
}

func (e *pprofWriter) sample(s *stack.Sample) {
	for _, location := range s.Stack {
		e.part.Pack(e.locationNumber(location))
	}
	e.nest(sampleLocation)
	for _, value := range s.Values {
		e.part.Pack(uint64(value))
	}
	if e.tick != 0 {
		e.part.Pack(uint64(s.Values[e.clock] * e.tick))
	}
	e.nest(sampleValue)
	e.identity(s, processLabel, s.Process, pidLabel, s.PID)
	e.identity(s, threadLabel, s.Thread, tidLabel, s.TID)
	if encoded, known := e.labels[identify(s.Labels)]; known {
		e.message = append(e.message, encoded...)
	} else {
		start := len(e.message)
		for _, key := range sortedKeys(s.Labels) {
			e.label(key, s.Labels[key], 0)
		}
		e.labels[identify(s.Labels)] = append(wire.Message(nil), e.message[start:]...)
	}
	if len(s.Context) > 0 {
		for _, key := range sortedKeys(s.Context) {
			e.part.Bool(labelOfContext, true)
			e.label(key, s.Context[key], 0)
		}
	}
	e.emit(profileSample)
}

func (e *pprofWriter) identity(s *stack.Sample, nameKey, name, idKey string, id int) {
	// The reader takes the first label with the key, so an empty one must come before a label of the same name.
	if _, clash := s.Labels[nameKey]; name != "" || clash {
		e.label(nameKey, name, 0)
	}
	if id != 0 {
		e.label(idKey, "", id)
	}
}

func (e *pprofWriter) label(key, text string, number int) {
	e.part.Uint(labelKey, e.text(key))
	e.part.Uint(labelText, e.text(text))
	e.part.Int(labelNumber, int64(number))
	e.nest(sampleLabel)
}

func (e *pprofWriter) tables() {
	// A large profile has many locations in each function, so there the guess would waste memory.
	guess := min(len(e.locations), 1<<13)
	e.functions.reserve(guess * 3 / 4)
	e.strings.reserve(guess)
	for i, location := range e.locations {
		e.location(uint64(i+1), location)
	}
	for i, object := range e.objects.keys {
		e.mapping(uint64(i+1), object)
	}
	for i, f := range e.functions.keys {
		e.message.Uint(functionID, uint64(i+1))
		e.message.Uint(functionName, uint64(f.name))
		e.message.Uint(functionSystemName, uint64(f.systemName))
		e.message.Uint(functionFile, uint64(f.file))
		e.message.Int(functionStartLine, int64(f.startLine))
		e.message.Uint(functionPackage, uint64(f.pkg))
		e.message.Bool(functionUnnamed, f.unnamed)
		e.emit(profileFunction)
	}
	e.emit(profileString)
	for _, text := range e.strings.keys {
		e.message = append(e.message, validText(text)...)
		e.emit(profileString)
	}
}

func (e *pprofWriter) location(id uint64, l *stack.Location) {
	mapping := e.object(l)
	e.message.Uint(locationID, id)
	e.message.Uint(locationMapping, mapping)
	e.message.Uint(locationAddress, l.Address)
	for i := 0; i < l.Depth() && !l.IsDeferred(); i++ {
		function, line := e.line(l, i)
		e.part.Uint(lineFunction, function)
		e.part.Int(lineNumber, int64(line.Line))
		e.part.Int(lineColumn, int64(line.Column))
		e.nest(locationLine)
		if line.Line != 0 {
			e.hasLines[mapping] = true
		}
	}
	e.message.Uint(locationKind, uint64(l.Kind))
	e.message.Bool(locationApproximate, l.Approximate)
	if l.FunctionEnd != 0 {
		e.message.Uint(locationBefore, l.Address-l.FunctionStart)
		e.message.Uint(locationSize, l.FunctionEnd-l.FunctionStart)
	}
	e.emit(profileLocation)
}

func (e *pprofWriter) mapping(id uint64, object stack.Object) {
	e.message.Uint(mappingID, id)
	e.message.Uint(mappingStart, object.Start)
	e.message.Uint(mappingLimit, object.Limit)
	e.message.Uint(mappingOffset, object.Offset)
	e.message.Uint(mappingFile, e.text(object.Path))
	e.message.Uint(mappingBuildID, e.text(object.BuildID))
	e.message.Uint(mappingGoBuildID, e.text(object.GoBuildID))
	e.message.Uint(mappingFileHash, e.text(object.FileHash))
	e.message.Uint(mappingExcerpt, e.text(object.Excerpt))
	e.message.Bool(mappingStandIns, object.StandIns)
	e.message.Bool(mappingHasFunctions, object.Excerpt == "") // pprof then looks the names up itself
	e.message.Bool(mappingHasFiles, e.hasLines[id])
	e.message.Bool(mappingHasLines, e.hasLines[id])
	e.message.Bool(mappingHasInlines, e.hasLines[id])
	e.emit(profileMapping)
}
