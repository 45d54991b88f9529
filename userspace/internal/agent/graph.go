package agent

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/flamegraph"
	"github.com/stackweave/stackweave/userspace/stack"
)

// serveGraph gives the page the data of its flame graph. There, a duration is the time that was recorded, which rates
// are taken over. What the answer covers is in a header.
func (a *agent) serveGraph(w http.ResponseWriter, r *http.Request) error {
	p, err := parametersOf(r, append(frameParameters(), "from", "to", "base_from", "base_to", "by")...)
	if err != nil {
		return err
	}
	found, err := a.answer(r.Context(), p, false)
	if err != nil {
		return err
	}
	var ranges []string
	for _, side := range []struct {
		prefix  string
		profile *stack.Profile
	}{{"", found.profile}, {"base_", found.base}} {
		if profile := side.profile; profile != nil {
			from, to, _ := p.timeRange(side.prefix) // the answer has checked it
			ranges = append(ranges, fmt.Sprintf("%d-%d", profile.Start.UnixMilli(), profile.Start.Add(profile.Duration).UnixMilli()))
			profile.Duration = a.history.Recorded(from, to)
		}
	}
	found.sayCoarsened(w.Header())
	w.Header().Set("Stackweave-Spans", strings.Join(ranges, " "))
	w.Header().Set("Content-Type", "application/json")
	return flamegraph.WriteData(w, found.profile, flamegraph.Options{Base: found.base, Rates: true})
}
