package export

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestSpeedscopeHasAProfileForEachEvent(t *testing.T) {
	var file struct {
		Shared   struct{ Frames []struct{ Name string } }
		Profiles []struct {
			Type, Name, Unit string
			EndValue         int64
			Samples          [][]int
			Weights          []int64
		}
	}
	if err := json.Unmarshal(written(t, Speedscope, shop(), Options{}), &file); err != nil || len(file.Profiles) != 2 {
		t.Fatal(err, file)
	}
	var folded strings.Builder
	for i, frames := range file.Profiles[0].Samples {
		var names []string
		for _, frame := range frames {
			names = append(names, file.Shared.Frames[frame].Name)
		}
		fmt.Fprintln(&folded, strings.Join(names, ";"), file.Profiles[0].Weights[i])
	}
	if blocked := file.Profiles[1]; folded.String() != shopFolded || blocked.Unit != "nanoseconds" || blocked.EndValue != 4e9 {
		t.Errorf("got %s and %+v", &folded, blocked)
	}
}

func TestSVGBoxesAreAsWideAsTheirShare(t *testing.T) {
	p := shop()
	p.Samples[4].Process = "</title><script>&\x00\uffff"
	var picture struct {
		Boxes []struct {
			Title string `xml:"title"`
			Rect  struct {
				Width float64 `xml:"width,attr"`
			} `xml:"rect"`
		} `xml:"g"`
	}
	if err := xml.Unmarshal(written(t, SVG, p, onCPU), &picture); err != nil {
		t.Fatal(err)
	}
	widths := map[string]float64{}
	for _, box := range picture.Boxes {
		widths[box.Title] = box.Rect.Width
	}
	for title, share := range map[string]float64{
		"main (80 samples, 80.00%)": 0.8, "shop::Till<int>::add (60 samples, 60.00%)": 0.6,
		`</title><script>&\x00\uffff/worker-11 (5 samples, 5.00%)`: 0.05,
	} {
		if got := widths[title] / widths["all (100 samples, 100.00%)"]; !(math.Abs(got-share) < 0.002) {
			t.Errorf("%s has %v of the width, in %v", title, got, widths)
		}
	}
}

func TestEmptyProfilesCanBeWritten(t *testing.T) {
	for _, p := range []*stack.Profile{{}, {Types: shop().Types[:1]}} {
		for _, spec := range formats {
			if p.Timeline = nil; spec.format.IsTimeline() {
				p.Timeline = aggregate.NewTimeline(aggregate.DefaultTimelineLimits).Finish(time.Time{}, 0, 0)
			}
			data := written(t, spec.format, p, Options{})
			if slices.Contains([]Format{Pprof, Folded}, spec.format) && len(read(t, data).Samples) != 0 ||
				spec.format.ContentType() == "application/json" && !json.Valid(data) {
				t.Errorf("%s: %q", spec.format, data)
			}
		}
	}
}
