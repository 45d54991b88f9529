package export

import (
	"bufio"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/stackweave/stackweave/userspace/internal/wire"
	"github.com/stackweave/stackweave/userspace/stack"
)

// otlpWriter writes an ExportProfilesServiceRequest of opentelemetry.proto.profiles.v1development, in development
// version 1. Each field's number has its name beside it.
type otlpWriter struct {
	dictionary
	profile *stack.Profile
	// The keys of stacks are packed lists of locations.
	stacks     numbering[string]
	attributes numbering[attribute]
}

// attribute has a text or else a number.
type attribute struct {
	key, text string
	number    int
}

func writeOTLP(w *bufio.Writer, p *stack.Profile, _ Options) error {
	e := otlpWriter{profile: p}
	// Samples belong to one resource if they encode to the same.
	var resources numbering[string]
	samples := map[uint64][]*stack.Sample{}
	for i := range p.Samples {
		resource := resources.of(string(resourceOf(&p.Samples[i])))
		samples[resource] = append(samples[resource], &p.Samples[i])
	}
	var request wire.Message
	for i, resource := range resources.keys {
		request.Nest(1, func(m *wire.Message) { // resource_profiles
			m.Text(1, resource)                                                   // resource
			m.Nest(2, func(m *wire.Message) { e.scope(m, samples[uint64(i+1)]) }) // scope_profiles
		})
	}
	request.Nest(2, e.tables) // dictionary
	_, err := w.Write(request)
	return err
}

func resourceOf(s *stack.Sample) (resource wire.Message) {
	add := func(a attribute) {
		resource.Nest(1, func(m *wire.Message) { // attributes
			m.Text(1, validText(a.key)) // key
			m.Nest(2, a.value)          // value
		})
	}
	for _, key := range sortedKeys(s.Labels) {
		add(attribute{key: key, text: s.Labels[key]})
	}
	for _, a := range []attribute{{key: "process.executable.name", text: s.Process}, {key: "process.pid", number: s.PID}} {
		if _, taken := s.Labels[a.key]; !taken && a.isSet() {
			add(a)
		}
	}
	return resource
}

func (a attribute) isSet() bool { return a.text != "" || a.number != 0 }

// value writes an AnyValue.
func (a attribute) value(m *wire.Message) {
	if a.number != 0 {
		m.Int(3, int64(a.number)) // int_value
	} else {
		m.Text(1, validText(a.text)) // string_value
	}
}

// refer writes the indexes of the attributes that are set.
func (e *otlpWriter) refer(m *wire.Message, field protowire.Number, attributes ...attribute) {
	var indexes wire.Message
	for _, a := range attributes {
		if a.isSet() {
			indexes.Pack(e.attributes.of(a))
		}
	}
	if len(indexes) > 0 {
		m.Bytes(field, indexes)
	}
}

// scope writes one profile for each event that the samples have.
func (e *otlpWriter) scope(m *wire.Message, samples []*stack.Sample) {
	m.Nest(1, func(m *wire.Message) { m.Text(1, "stackweave") }) // scope, name
	for column, t := range e.profile.Types {
		var profile wire.Message
		for _, s := range samples {
			if s.Values[column] != 0 {
				profile.Nest(2, func(m *wire.Message) { e.sample(m, s, s.Values[column]) }) // samples
			}
		}
		if len(profile) > 0 {
			e.describe(&profile, t)
			m.Bytes(2, profile) // profiles
		}
	}
}

func (e *otlpWriter) describe(m *wire.Message, t stack.SampleType) {
	valueType := func(field protowire.Number, name, unit string) {
		m.Nest(field, func(m *wire.Message) {
			m.Uint(1, e.text(name)) // type_strindex
			m.Uint(2, e.text(unit)) // unit_strindex
		})
	}
	valueType(1, t.Event, standardUnit(t)) // sample_type
	if !e.profile.Start.IsZero() {
		m.Fixed64(3, uint64(e.profile.Start.UnixNano())) // time_unix_nano
	}
	m.Int(4, int64(e.profile.Duration)) // duration_nano
	// Pyroscope knows off_cpu by its lack of a period, and names any other event after its period type.
	name, unit, period := t.Event, standardUnit(t), int64(1)
	if t.Period > 0 {
		name, unit, period = "cpu", "nanoseconds", int64(t.Period)
	} else if t.Event == "off_cpu" {
		name, unit, period = "", "", 0
	}
	valueType(5, name, unit) // period_type
	m.Int(6, period)         // period
}

func (e *otlpWriter) sample(m *wire.Message, s *stack.Sample, value int64) {
	var locations wire.Message
	for _, location := range s.Stack {
		locations.Pack(e.locations.of(location))
	}
	if len(locations) > 0 {
		m.Uint(1, e.stacks.of(string(locations))) // stack_index
	}
	e.refer(m, 2, attribute{key: "thread.name", text: s.Thread}, attribute{key: "thread.id", number: s.TID}) // attribute_indices
	m.Nest(4, func(m *wire.Message) { m.Pack(uint64(value)) })                                               // values
}

// table writes one of the dictionary's tables, each of which starts with an empty entry.
func table[K comparable](m *wire.Message, field protowire.Number, entries *numbering[K], write func(*wire.Message, K)) {
	m.Bytes(field, nil)
	var entry wire.Message
	for _, key := range entries.keys {
		entry = entry[:0]
		write(&entry, key)
		m.Bytes(field, entry)
	}
}

// tables writes each table after those that add to it.
func (e *otlpWriter) tables(m *wire.Message) {
	table(m, 7, &e.stacks, func(m *wire.Message, locations string) { m.Text(1, locations) }) // stack_table
	table(m, 2, &e.locations, e.location)                                                    // location_table
	table(m, 1, &e.objects, e.mapping)                                                       // mapping_table
	table(m, 3, &e.functions, e.function)                                                    // function_table
	m.Bytes(4, nil)                                                                          // link_table
	table(m, 6, &e.attributes, func(m *wire.Message, a attribute) {                          // attribute_table
		m.Uint(1, e.text(a.key)) // key_strindex
		m.Nest(2, a.value)       // value
	})
	table(m, 5, &e.strings, func(m *wire.Message, text string) { *m = append(*m, validText(text)...) }) // string_table
}

// frameTypes has the values of profile.frame.type. The convention has none for a marker, or for JIT code in general.
var frameTypes = [stack.Marker + 1]string{stack.Native: "native", stack.Kernel: "kernel", stack.Go: "go", stack.Haskell: "haskell"}

func (e *otlpWriter) location(m *wire.Message, l *stack.Location) {
	m.Uint(1, e.object(l)) // mapping_index
	m.Uint(2, l.Address)   // address
	for i := range l.Depth() {
		function, line := e.line(l, i)
		m.Nest(3, func(m *wire.Message) { // lines
			m.Uint(1, function)          // function_index
			m.Int(2, int64(line.Line))   // line
			m.Int(3, int64(line.Column)) // column
		})
	}
	e.refer(m, 4, attribute{key: "profile.frame.type", text: frameTypes[l.Kind]}) // attribute_indices
}

func (e *otlpWriter) mapping(m *wire.Message, object stack.Object) {
	m.Uint(1, object.Start)                                                                // memory_start
	m.Uint(2, object.Limit)                                                                // memory_limit
	m.Uint(3, object.Offset)                                                               // file_offset
	m.Uint(4, e.text(object.Path))                                                         // filename_strindex
	e.refer(m, 5, attribute{key: "process.executable.build_id.gnu", text: object.BuildID}) // attribute_indices
}

func (e *otlpWriter) function(m *wire.Message, f function) {
	m.Uint(1, e.text(f.name))       // name_strindex
	m.Uint(2, e.text(f.systemName)) // system_name_strindex
	m.Uint(3, e.text(f.file))       // filename_strindex
	m.Int(4, int64(f.startLine))    // start_line
}
