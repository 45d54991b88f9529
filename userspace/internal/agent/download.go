package agent

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

var notInFileNames = regexp.MustCompile(`[^A-Za-z0-9.-]+`)

// download reports whether the answer is to be saved under a name that says what it holds.
func (p parameters) download() (bool, error) {
	if !p.Has("download") {
		return false, nil
	}
	download, err := strconv.ParseBool(p.Get("download"))
	if err != nil {
		return false, badRequestf("download=%.100q: want true or false", p.Get("download"))
	}
	return download, nil
}

// fileName returns a name such as "web1_cpu-clock_comm-nginx_20260131T140500Z_15m0s.pb.gz".
func (a *agent) fileName(p parameters, format export.Format, found answer) string {
	parts := []string{a.options.node, found.profile.Types[0].Event}
	if labels := p.Values["label"]; len(labels) > 0 {
		parts = append(parts, strings.NewReplacer("!=", " not ", "!~", " not ").Replace(strings.Join(labels, " ")))
	}
	if parts = append(parts, rangeName(found.profile)...); found.base != nil {
		parts = append(append(parts, "vs"), rangeName(found.base)...)
	}
	for i, part := range parts {
		parts[i] = fmt.Sprintf("%.48s", strings.Trim(notInFileNames.ReplaceAllString(part, "-"), "-."))
	}
	return strings.Join(parts, "_") + "." + ending(format)
}

func rangeName(p *stack.Profile) []string {
	return []string{p.Start.UTC().Format("20060102T150405Z"), p.Duration.Round(time.Second).String()}
}

func ending(format export.Format) string {
	switch format {
	case export.Pprof:
		return "pb.gz"
	case export.Speedscope:
		return "speedscope.json"
	}
	return string(format)
}

func attachment(name string) string { return fmt.Sprintf(`attachment; filename="%s"`, name) }
