package push

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/wire"
	"github.com/stackweave/stackweave/userspace/stack"
)

// backend is what sets one kind of server apart.
type backend struct {
	name, usage string

	// A backend with no grpcPath is spoken to over HTTP only.
	httpPath, grpcPath string
	contentType        string
	headers            map[string]string
	// compress is for a message that is not mostly gzipped pprof.
	compress      bool
	strictRetries bool
	checkAnswer   func([]byte) error

	// cpu is the type of on-CPU samples that the server knows, and offCPU its name for off-CPU time.
	cpu    stack.SampleType
	offCPU string
	// seriesLabel, if set, must be the same throughout a request.
	seriesLabel string
	// maxDepth and maxLabels are zero where there is no limit.
	maxDepth, maxLabels int
	// labelNames translates our labels, and serviceLabel names the service.
	labelNames   map[string]string
	serviceLabel string

	encode func(p part, grpc bool) ([]byte, error)
}

var backends = [...]*backend{
	{
		name: "pyroscope", usage: "the Pyroscope server at `URL`, such as http://localhost:4040",
		httpPath: "/push.v1.PusherService/Push", contentType: "application/proto",
		cpu: stack.SampleType{Event: "cpu", Unit: "nanoseconds"}, offCPU: "off_cpu",
		// A request with several series is not atomic, so a retry could count some twice.
		seriesLabel: "service_name", serviceLabel: "service_name",
		maxDepth: 1000, maxLabels: 29, // and __name__
		encode: encodePyroscope,
	},
	{
		name: "parca", usage: "the Parca server at `URL`, such as grpc://localhost:7070",
		httpPath: "/api/profiles/writeraw", contentType: "application/json",
		grpcPath: "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw",
		cpu:      stack.SampleType{Event: "samples", Unit: "samples"}, offCPU: "wallclock",
		seriesLabel: "node", // Parca names the agent by it
		encode:      encodeParca,
	},
	{
		name: "otlp", usage: "the OTLP receiver at `URL`, such as http://localhost:4318 or grpc://localhost:4317",
		httpPath: "/v1development/profiles", contentType: "application/x-protobuf",
		grpcPath: "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export",
		headers:  map[string]string{"OTLP-Profiles-Development-Version": "1"},
		compress: true, strictRetries: true, checkAnswer: checkPartialSuccess,
		cpu: stack.SampleType{Event: "samples", Unit: "samples"}, offCPU: "off_cpu",
		serviceLabel: "service.name",
		labelNames: map[string]string{
			"service_name": "service.name", "node": "host.name", "executable": "process.executable.path",
			"container_id": "container.id", "cgroup": "process.linux.cgroup",
			"namespace": "k8s.namespace.name", "pod": "k8s.pod.name", "container": "k8s.container.name",
		},
		encode: func(p part, _ bool) ([]byte, error) { return p.as(export.OTLP) },
	},
}

func (p part) as(format export.Format) ([]byte, error) {
	var body bytes.Buffer
	err := export.Write(&body, format, p.Profile, export.Options{})
	return body.Bytes(), err
}

// label is a LabelPair of Pyroscope and a Label of Parca.
type label struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (p part) seriesLabels(name string) []label {
	labels := []label{{"__name__", name}}
	for _, key := range slices.Sorted(maps.Keys(p.series)) {
		labels = append(labels, label{key, p.series[key]})
	}
	return labels
}

func appendLabels(m *wire.Message, labels []label) {
	for _, l := range labels {
		m.Nest(1, func(m *wire.Message) { // labels
			m.Text(1, l.Name)
			m.Text(2, l.Value)
		})
	}
}

// encodePyroscope writes a push.v1.PushRequest. The server makes series of the samples' labels.
func encodePyroscope(p part, _ bool) ([]byte, error) {
	profile, err := p.as(export.Pprof)
	name := p.Types[0].Event
	if name == "cpu" {
		name = "process_cpu"
	}
	var request wire.Message
	request.Nest(1, func(m *wire.Message) { // series
		appendLabels(m, p.seriesLabels(name))
		m.Nest(2, func(m *wire.Message) { m.Bytes(1, profile) }) // samples, raw_profile
	})
	return request, err
}

// encodeParca writes a WriteRawRequest, under the name that Parca's page opens by itself.
func encodeParca(p part, grpc bool) ([]byte, error) {
	profile, err := p.as(export.Pprof)
	if err != nil {
		return nil, err
	}
	labels := p.seriesLabels("parca_agent")
	if !grpc {
		type object = map[string]any
		return json.Marshal(object{"series": []object{{"labels": object{"labels": labels}, "samples": []object{{"rawProfile": profile}}}}})
	}
	var request wire.Message
	request.Nest(2, func(m *wire.Message) { // series
		m.Nest(1, func(m *wire.Message) { appendLabels(m, labels) }) // labels
		m.Nest(2, func(m *wire.Message) { m.Bytes(1, profile) })     // samples, raw_profile
	})
	return request, nil
}
