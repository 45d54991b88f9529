package golang_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/internal/testkit/labelled"
)

const labelsSource = "testdata/labels/main.go"

// tags asks pprof for the share of each "name=value" in the stacks that match.
func tags(t *testing.T, r testkit.Recording, focus string) testkit.Folded {
	t.Helper()
	text, _ := testkit.Run(t, "go", "tool", "pprof", "-tags", "-relative_percentages", "-symbolize=none", "-focus", focus, r.Path)
	found, name := testkit.Folded{}, ""
	for _, match := range regexp.MustCompile(`(?m)^ *(\S+): Total|\( *([\d.]+)%\): (.*)$`).FindAllStringSubmatch(text, -1) {
		if match[1] != "" {
			name = match[1]
		} else if percent, err := strconv.ParseFloat(match[2], 64); err == nil {
			found[name+"="+match[3]] = int64(100 * percent)
		}
	}
	return found.Without(`^(process|pid|thread|tid)=`)
}

func TestLabels(t *testing.T) {
	for _, release := range testkit.GoReleases {
		t.Run(release, func(t *testing.T) {
			program := testkit.BuildGo(t, release, "labels", stripped, labelsSource)
			r := testkit.RecordEvents(t, "-F", "2999", "--", program, "150ms", "split", "split", "split", "split", "system", "constant")
			split := tags(t, r, `main\.(pay|browse)`)
			split.RequireNear(t, split["tenant=acme"]*3/4, 0.1, `^route=/pay$`)
			split.RequireNear(t, split["tenant=acme"]/4, 0.3, `^route=/browse$`)
			all := labelled.Stacks(t, r, "cpu-clock")
			all.Matching(`main.pay`).RequireShare(t, 0.9, `^\S+ route=/pay tenant=acme$`)
			all.Matching(`main.pay\S* `).RequireShare(t, 1, `^\S+ route=/pay tenant=acme$`)
			all.Matching(`main.unlabelled`).RequireShare(t, 1, `^\S+$`)
			all.Matching(`main.trace;.*systemstack`).RequireShare(t, exactShare, `^\S+ kind=system$`)
			all.Matching(`main.init.*func[\d.]+;main.burn|main.glob.*func[\d.]+;main.burn`).RequireShare(t, exactShare, `^\S+ kind=a constant$`)
		})
	}
}

func TestLabelsPastTheLimits(t *testing.T) {
	for _, release := range testkit.GoReleases {
		t.Run(release, func(t *testing.T) {
			program := testkit.BuildGo(t, release, "labels", "-buildmode=pie", labelsSource)
			r := testkit.RecordEvents(t, "-F", "2999", "--", program, "100ms", "long", "eight", "nine", "unbounded", "unbounded", "unbounded", "unbounded")
			all := labelled.Stacks(t, r, "cpu-clock")
			all.Matching(` long=`).RequireShare(t, 1, ` long=x{63}$`)
			all.Matching(`=8`).Without(`request`).RequireShare(t, 1, `^\S+( n\d=8){8}$`)
			all.Matching(`main.pay.*(=9|more)`).RequireShare(t, 1, `^\S+ \[more\]=true(( n[0-6]=9){7})?$`)
			requests, values := all.Matching(`main.browse`), map[string]bool{}
			requests.RequireShare(t, exactShare, `^\S+ parity=[01] request=(\d+|\[rare\])$`)
			requests.RequireShare(t, 0.2, `request=\[rare\]`)
			for key := range requests.Matching(`request=\d`) {
				values[key[strings.LastIndex(key, "="):]] = true
			}
			if len(values) > 250 || !strings.Contains(r.Summary, "too many contexts") {
				t.Errorf("%d values, and the summary: %s", len(values), r.Summary)
			}
		})
	}
}
