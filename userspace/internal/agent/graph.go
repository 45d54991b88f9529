package agent

import (
	"net/http"

	"github.com/stackweave/stackweave/userspace/internal/flamegraph"
)

// serveGraph gives the page the data of its flame graph.
func (a *agent) serveGraph(w http.ResponseWriter, r *http.Request) error {
	p, err := parametersOf(r, append(frameParameters(), "from", "to", "base_from", "base_to", "by")...)
	if err != nil {
		return err
	}
	found, err := a.answer(r.Context(), p, false)
	if err != nil {
		return err
	}
	found.sayCoarsened(w.Header())
	w.Header().Set("Content-Type", "application/json")
	return flamegraph.WriteData(w, found.profile, flamegraph.Options{Title: "Flame graph", Base: found.base})
}
