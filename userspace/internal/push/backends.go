package push

import (
	"cmp"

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
	compress bool
	// strictRetries drops a refused request unless OTLP's specification says that it may be tried again.
	strictRetries bool
	// checkAnswer is nil where the status alone tells the outcome.
	checkAnswer func([]byte) error

	// cpu is the type of on-CPU samples that the server knows, and offCPU its name for off-CPU time.
	cpu    stack.SampleType
	offCPU string
	// maxDepth and maxLabels are zero where there is no limit.
	maxDepth, maxLabels int
	labelName           func(ours string) string
	// needsService gives each sample a serviceLabel.
	needsService bool
	// divideLabels returns the labels that make a series, and those to leave on its samples.
	divideLabels func(map[string]string) (shared, own map[string]string)
	// A context's labels go to contextPlace, under contextName.
	contextPlace place
	contextName  func(string) string
	// spanLabels are those of a span that start no series on this server. It does not get the others.
	spanLabels []string
	// maxSeries bounds the series of a request.
	maxSeries int
	// dropsRepeats is set if the server may keep only one of a series' profiles that start in the same millisecond.
	dropsRepeats bool

	encode func(p part, grpc bool) ([]byte, error)
}

// place is where a context's labels go: among a sample's labels, among its series', or into its context.
type place int

const (
	onSample place = iota
	onSeries
	asContext
)

const serviceLabel = "service_name"

var backends = [...]*backend{
	{
		name: "pyroscope", usage: "the Pyroscope server at `URL`, such as http://localhost:4040",
		httpPath: "/push.v1.PusherService/Push", contentType: "application/proto",
		cpu: stack.SampleType{Event: "cpu", Unit: "nanoseconds"}, offCPU: "off_cpu",
		maxDepth: 1000, maxLabels: 29, // and __name__
		labelName: func(name string) string { return name }, needsService: true,
		// The server makes finer series of the samples' labels.
		divideLabels: func(labels map[string]string) (shared, own map[string]string) {
			shared = map[string]string{serviceLabel: labels[serviceLabel]}
			delete(labels, serviceLabel)
			return shared, labels
		},
		contextPlace: onSample, contextName: identifier, spanLabels: []string{stack.SpanIDLabel},
		// A request with several series is not atomic, so a retry could count some twice.
		maxSeries: 1, dropsRepeats: true,
		encode: encodePyroscope,
	},
	{
		name: "parca", usage: "the Parca server at `URL`, such as grpc://localhost:7070",
		httpPath: "/api/profiles/writeraw", contentType: "application/json",
		grpcPath: "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw",
		cpu:      stack.SampleType{Event: "samples", Unit: "samples"}, offCPU: "wallclock",
		labelName: identifier,
		// The server ignores the samples' labels.
		divideLabels: func(labels map[string]string) (shared, own map[string]string) { return labels, nil },
		contextPlace: onSeries, contextName: identifier,
		maxSeries: maxPartSamples,
		encode:    encodeParca,
	},
	{
		name: "otlp", usage: "the OTLP receiver at `URL`, such as http://localhost:4318 or grpc://localhost:4317",
		httpPath: "/v1development/profiles", contentType: "application/x-protobuf",
		grpcPath: "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export",
		headers:  map[string]string{"OTLP-Profiles-Development-Version": "1"},
		compress: true, strictRetries: true, checkAnswer: checkPartialSuccess,
		cpu: stack.SampleType{Event: "samples", Unit: "samples"}, offCPU: "off_cpu",
		labelName: func(name string) string { return cmp.Or(otlpNames[name], name) }, needsService: true,
		divideLabels: func(labels map[string]string) (shared, own map[string]string) { return labels, labels },
		contextPlace: asContext, contextName: func(name string) string { return name }, spanLabels: []string{stack.TraceIDLabel, stack.SpanIDLabel},
		// The receiver may be Pyroscope, which takes up to half a second for each resource, one after the other.
		maxSeries: 8, dropsRepeats: true,
		encode: encodeOTLP,
	},
}

var otlpNames = map[string]string{
	serviceLabel: "service.name", "node": "host.name", "executable": "process.executable.path",
	"container_id": "container.id", "cgroup": "process.linux.cgroup",
	"namespace": "k8s.namespace.name", "pod": "k8s.pod.name", "container": "k8s.container.name",
}
