package export

import (
	"bufio"
	"encoding/binary"
	"maps"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/slim/otlp/profiles/v1development"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	"google.golang.org/protobuf/proto"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

// otlpWriter builds a ProfilesData, which has the same fields as an ExportProfilesServiceRequest.
type otlpWriter struct {
	dictionary
	profile    *stack.Profile
	attributes numbering[attribute]
	links      numbering[link]
	// stackTable has an entry for each number of stacks, whose keys are the numbers of locations.
	stacks     numbering[string]
	stackTable []*otlp.Stack
	scratch    []byte
}

// attribute has a text or else a number.
type attribute struct {
	key, text string
	number    int
}

type link struct {
	trace [16]byte
	span  [8]byte
}

func writeOTLP(w *bufio.Writer, p *stack.Profile, _ Options) error {
	e := otlpWriter{profile: p, stackTable: []*otlp.Stack{{}}}
	var data otlp.ProfilesData
	for _, samples := range byResource(p) {
		data.ResourceProfiles = append(data.ResourceProfiles,
			&otlp.ResourceProfiles{Resource: resourceOf(samples[0]), ScopeProfiles: []*otlp.ScopeProfiles{e.scope(samples)}})
	}
	data.Dictionary = e.tables()
	encoded, err := proto.Marshal(&data)
	if err == nil {
		_, err = w.Write(encoded)
	}
	return err
}

// byResource groups the samples that have one process and equal labels.
func byResource(p *stack.Profile) (groups [][]*stack.Sample) {
	type identity struct {
		process, labels string
		pid             int
	}
	var resources numbering[identity]
	keys := map[labelSet]string{}
	for i := range p.Samples {
		s := &p.Samples[i]
		if _, known := keys[identify(s.Labels)]; !known {
			keys[identify(s.Labels)] = aggregate.LabelsKey(s.Labels)
		}
		group := int(resources.of(identity{s.Process, keys[identify(s.Labels)], s.PID})) - 1
		if group == len(groups) {
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], s)
	}
	return groups
}

// withLabels returns labels as attributes, and then those of ours that are set and whose keys the labels leave free.
func withLabels(labels map[string]string, ours ...attribute) (all []attribute) {
	if len(labels) > 0 {
		for _, key := range sortedKeys(labels) {
			all = append(all, attribute{key: key, text: labels[key]})
		}
	}
	for _, a := range ours {
		if _, taken := labels[a.key]; !taken && a.isSet() {
			all = append(all, a)
		}
	}
	return all
}

func resourceOf(s *stack.Sample) *resource.Resource {
	r := &resource.Resource{}
	for _, a := range withLabels(s.Labels, attribute{key: "process.executable.name", text: s.Process}, attribute{key: "process.pid", number: s.PID}) {
		r.Attributes = append(r.Attributes, &common.KeyValue{Key: validText(a.key), Value: a.value()})
	}
	return r
}

func (a attribute) isSet() bool { return a.text != "" || a.number != 0 }

func (a attribute) value() *common.AnyValue {
	if a.number != 0 {
		return &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: int64(a.number)}}
	}
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: validText(a.text)}}
}

// refer returns the indexes of the attributes that are set.
func (e *otlpWriter) refer(attributes ...attribute) (indexes []int32) {
	for _, a := range attributes {
		if a.isSet() {
			indexes = append(indexes, int32(e.attributes.of(a)))
		}
	}
	return indexes
}

func (e *otlpWriter) index(text string) int32 { return int32(e.text(text)) }

// scope has one profile for each event that the samples have.
func (e *otlpWriter) scope(samples []*stack.Sample) *otlp.ScopeProfiles {
	scope := &otlp.ScopeProfiles{Scope: &common.InstrumentationScope{Name: "stackweave"}}
	for column, t := range e.profile.Types {
		var kept []*otlp.Sample
		for _, s := range samples {
			if s.Values[column] != 0 {
				linkIndex, context := e.link(s.Context)
				kept = append(kept, &otlp.Sample{
					StackIndex: e.stack(s.Stack), Values: s.Values[column : column+1], LinkIndex: linkIndex,
					AttributeIndices: e.refer(withLabels(context, attribute{key: "thread.name", text: s.Thread}, attribute{key: "thread.id", number: s.TID})...),
				})
			}
		}
		if len(kept) > 0 {
			scope.Profiles = append(scope.Profiles, e.event(t, kept))
		}
	}
	return scope
}

// link returns the index of a context's span, or zero, and the labels that are left.
func (e *otlpWriter) link(context map[string]string) (int32, map[string]string) {
	trace, span, has := stack.SpanOf(context)
	if !has {
		return 0, context
	}
	rest := maps.Clone(context)
	delete(rest, stack.TraceIDLabel)
	delete(rest, stack.SpanIDLabel)
	return int32(e.links.of(link{trace, span})), rest
}

func (e *otlpWriter) event(t stack.SampleType, samples []*otlp.Sample) *otlp.Profile {
	valueType := func(name, unit string) *otlp.ValueType {
		return &otlp.ValueType{TypeStrindex: e.index(name), UnitStrindex: e.index(unit)}
	}
	p := &otlp.Profile{SampleType: valueType(standardName(t.Event), standardUnit(t)), Samples: samples, DurationNano: uint64(e.profile.Duration)}
	if !e.profile.Start.IsZero() {
		p.TimeUnixNano = uint64(e.profile.Start.UnixNano())
	}
	// Pyroscope knows off_cpu by its lack of a period, and names any other event after its period type.
	switch {
	case t.Period > 0:
		p.PeriodType, p.Period = valueType("cpu", "nanoseconds"), int64(t.Period)
	case t.Event == "off_cpu":
		p.PeriodType = &otlp.ValueType{}
	default:
		p.PeriodType, p.Period = p.SampleType, 1
	}
	return p
}

func (e *otlpWriter) stack(frames []*stack.Location) int32 {
	if len(frames) == 0 {
		return 0
	}
	indexes := make([]int32, len(frames))
	e.scratch = e.scratch[:0]
	for i, location := range frames {
		number := e.locationNumber(location)
		indexes[i], e.scratch = int32(number), binary.AppendUvarint(e.scratch, number)
	}
	number := e.stacks.of(string(e.scratch))
	if int(number) == len(e.stackTable) {
		e.stackTable = append(e.stackTable, &otlp.Stack{LocationIndices: indexes})
	}
	return int32(number)
}

// table makes one of the dictionary's tables, each of which starts with an empty entry.
func table[K, V any](keys []K, empty V, entry func(K) V) []V {
	all := append(make([]V, 0, 1+len(keys)), empty)
	for _, key := range keys {
		all = append(all, entry(key))
	}
	return all
}

// tables makes each table after those that add to it.
func (e *otlpWriter) tables() *otlp.ProfilesDictionary {
	// The specification allows the first link empty ids or ids of zeros. Parca takes only the first.
	d := &otlp.ProfilesDictionary{StackTable: e.stackTable}
	d.LinkTable = table(e.links.keys, &otlp.Link{}, func(l link) *otlp.Link { return &otlp.Link{TraceId: l.trace[:], SpanId: l.span[:]} })
	d.LocationTable = table(e.locations, &otlp.Location{}, e.location)
	d.MappingTable = table(e.objects.keys, &otlp.Mapping{}, e.mapping)
	d.FunctionTable = table(e.functions.keys, &otlp.Function{}, func(f function) *otlp.Function {
		return &otlp.Function{
			NameStrindex: int32(f.name), SystemNameStrindex: int32(f.systemName), FilenameStrindex: int32(f.file), StartLine: int64(f.startLine),
		}
	})
	d.AttributeTable = table(e.attributes.keys, &otlp.KeyValueAndUnit{}, func(a attribute) *otlp.KeyValueAndUnit {
		return &otlp.KeyValueAndUnit{KeyStrindex: e.index(a.key), Value: a.value()}
	})
	d.StringTable = table(e.strings.keys, "", validText)
	return d
}

// frameTypes has the values of profile.frame.type. The convention has none for a marker, or for JIT code in general.
var frameTypes = map[stack.Kind]string{stack.Native: "native", stack.Kernel: "kernel", stack.Go: "go", stack.Haskell: "haskell"}

func (e *otlpWriter) location(l *stack.Location) *otlp.Location {
	location := &otlp.Location{MappingIndex: int32(e.object(l)), Address: l.Address}
	for i := range l.Depth() {
		function, line := e.line(l, i)
		location.Lines = append(location.Lines, &otlp.Line{FunctionIndex: int32(function), Line: int64(line.Line), Column: int64(line.Column)})
	}
	location.AttributeIndices = e.refer(attribute{key: "profile.frame.type", text: frameTypes[l.Kind]})
	return location
}

func (e *otlpWriter) mapping(object stack.Object) *otlp.Mapping {
	const id = "process.executable.build_id."
	return &otlp.Mapping{
		MemoryStart: object.Start, MemoryLimit: object.Limit, FileOffset: object.Offset, FilenameStrindex: e.index(object.Path),
		AttributeIndices: e.refer(
			attribute{key: id + "gnu", text: object.BuildID}, attribute{key: id + "go", text: object.GoBuildID},
			attribute{key: id + "htlhash", text: object.FileHash},
		),
	}
}
