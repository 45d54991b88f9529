package push

import (
	"testing"

	"github.com/stackweave/stackweave/userspace/stack"
)

func TestMemoryHasItsUsualTypes(t *testing.T) {
	profile := interval(stack.Sample{Process: "shop", Stack: named("bill", "main"), Values: []int64{300, 3, 200, 2}})
	profile.Types = []stack.SampleType{
		{Event: "alloc", Unit: "bytes"}, {Event: "alloc-objects", Unit: "count"},
		{Event: "heap", Unit: "bytes", Gauge: true}, {Event: "heap-objects", Unit: "count", Gauge: true},
	}
	pyroscope, parca := startServer(t), startServer(t)
	a := startAgent(t, t.TempDir(), "--pyroscope", pyroscope.URL+"/", "--parca", parca.URL+"/api/profiles/writeraw")
	a.finish(profile)
	a.stop()
	for server, series := range map[*server]string{pyroscope: "__name__=memory service_name=shop ", parca: "__name__=memory "} {
		const rest = ":space:bytes map[] bill "
		requireLines(t, server.lines(), series+"alloc_space:bytes"+rest+"300", series+"alloc_objects:count"+rest+"3",
			series+"inuse_space:bytes"+rest+"200", series+"inuse_objects:count"+rest+"2")
	}
}
