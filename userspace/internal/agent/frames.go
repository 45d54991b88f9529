package agent

import (
	"cmp"
	"strconv"

	"github.com/stackweave/stackweave/userspace/internal/filter"
)

// frameParameters narrow an answer by what its stacks hold, as report's flags do.
func frameParameters() []string { return []string{"focus", "ignore", "hide_kernel"} }

func (p parameters) frames() (filter.Filter, error) {
	// Were all but the first dropped, a second filter would pass for being applied.
	if len(p.Values["focus"]) > 1 || len(p.Values["ignore"]) > 1 {
		return filter.Filter{}, badRequestf("give focus and ignore once each: join expressions with |")
	}
	hideKernel, err := strconv.ParseBool(cmp.Or(p.Get("hide_kernel"), strconv.FormatBool(p.Has("hide_kernel"))))
	if err != nil {
		return filter.Filter{}, badRequestf("hide_kernel=%.100q: want true or false", p.Get("hide_kernel"))
	}
	frames, err := filter.New(p.Get("focus"), p.Get("ignore"), hideKernel)
	if err != nil {
		return frames, badRequest{err}
	}
	return frames, nil
}
