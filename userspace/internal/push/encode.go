package push

import (
	"bytes"
	"maps"
	"slices"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/wire"
	"github.com/stackweave/stackweave/userspace/stack"
)

func (p part) write(format export.Format, samples []stack.Sample) ([]byte, error) {
	var body bytes.Buffer
	profile := p.header
	profile.Samples = samples
	err := export.Write(&body, format, &profile, export.Options{})
	return body.Bytes(), err
}

// label is a LabelPair of Pyroscope and a Label of Parca.
type label struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (s series) named(name string) []label {
	labels := []label{{"__name__", name}}
	for _, key := range slices.Sorted(maps.Keys(s.labels)) {
		labels = append(labels, label{key, s.labels[key]})
	}
	return labels
}

// The field numbers of Pyroscope's push.v1 and of Parca's profilestore.v1alpha1, which agree but for the first. These
// few are written by hand, as both projects generate their messages into packages that also link gRPC.
const (
	pyroscopeSeries = 1
	parcaSeries     = 2

	seriesLabels     = 1 // Pyroscope's labels, or Parca's LabelSet, whose labels have this number too
	seriesSamples    = 2
	labelName        = 1
	labelValue       = 2
	sampleRawProfile = 1
)

func appendLabels(m *wire.Message, labels []label) {
	for _, l := range labels {
		m.Nest(seriesLabels, func(m *wire.Message) {
			m.Text(labelName, l.Name)
			m.Text(labelValue, l.Value)
		})
	}
}

// encodePyroscope writes a push.v1.PushRequest.
func encodePyroscope(p part, _ bool) ([]byte, error) {
	name := p.header.Types[0].Event
	if name == "cpu" {
		name = "process_cpu"
	} else if isMemory(p.header.Types[0]) {
		name = memoryName
	}
	var request wire.Message
	for _, s := range p.series {
		profile, err := p.write(export.Pprof, s.samples)
		if err != nil {
			return nil, err
		}
		request.Nest(pyroscopeSeries, func(m *wire.Message) {
			appendLabels(m, s.named(name))
			m.Nest(seriesSamples, func(m *wire.Message) { m.Bytes(sampleRawProfile, profile) })
		})
	}
	return request, nil
}

// encodeParca writes a WriteRawRequest, under the name that Parca's page opens by itself.
func encodeParca(p part, grpc bool) ([]byte, error) {
	type object = map[string]any
	var request wire.Message
	var objects []object
	name := "parca_agent"
	if isMemory(p.header.Types[0]) {
		name = memoryName
	}
	for _, s := range p.series {
		profile, err := p.write(export.Pprof, s.samples)
		if err != nil {
			return nil, err
		}
		labels := s.named(name)
		if !grpc {
			objects = append(objects, object{"labels": object{"labels": labels}, "samples": []object{{"rawProfile": profile}}})
			continue
		}
		request.Nest(parcaSeries, func(m *wire.Message) {
			m.Nest(seriesLabels, func(m *wire.Message) { appendLabels(m, labels) })
			m.Nest(seriesSamples, func(m *wire.Message) { m.Bytes(sampleRawProfile, profile) })
		})
	}
	if !grpc {
		return printable.Marshal(object{"series": objects})
	}
	return request, nil
}

// encodeOTLP writes an ExportProfilesServiceRequest, with a resource for each series.
func encodeOTLP(p part, _ bool) ([]byte, error) {
	samples := make([]stack.Sample, 0, p.samples)
	for _, s := range p.series {
		samples = append(samples, s.samples...)
	}
	return p.write(export.OTLP, samples)
}
