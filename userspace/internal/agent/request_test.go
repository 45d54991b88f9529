package agent

import (
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/userspace/stack"
)

func TestMoments(t *testing.T) {
	now := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	for text, ago := range map[string]time.Duration{
		"now": 0, "-90s": 90 * time.Second, "now-1d": day, "1767311999.5": time.Second / 2, "1767311999750": time.Second / 4,
		"2026-01-02T00:00:00 01:00": time.Hour, "5m": -1, "NaN": -1, "1e30": -1, "yesterday": -1,
	} {
		got, err := parameters{url.Values{"to": {text}}, now}.moment("to", "")
		if (err != nil) != (ago < 0) || err == nil && now.Sub(got) != ago {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestLabelFilters(t *testing.T) {
	for text, want := range map[string]bool{
		"comm=app": true, "comm=ap": false, "pod!=web": false, "pod=~w.*": true, "pod=~e": false, "pod!~db|cache": true,
		"absent=": true, `pod="web"`: true, "odd=a=b": true,
	} {
		filter, err := parameters{Values: url.Values{"label": {text}}}.filter()
		if err != nil || filter.Owner(&stack.Sample{Process: "app", Labels: map[string]string{"pod": "web", "odd": "a=b"}}) != want {
			t.Errorf("%s: want %t, error %v", text, want, err)
		}
	}
	for _, text := range []string{"", "comm", "=x", "comm!x", "comm=~(", "comm=" + strings.Repeat("x", 4<<10)} {
		if _, err := (parameters{Values: url.Values{"label": {text}}}).filter(); err == nil {
			t.Errorf("%.20q was accepted", text)
		}
	}
}

func TestClosedSocketsHaveNoUser(t *testing.T) {
	const table = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1C03 0100007F:A001 01 00000000:00000000 00:00000000 00000000     0        0 501 1
   1: 0100007F:A001 0100007F:1C03 01 00000000:00000000 00:00000000 00000000  1000        0 502 1
   2: 0100007F:A002 0100007F:1C03 05 00000000:00000000 03:00001770 00000000     0        0 0 3
`
	if user, err := findSocket(strings.NewReader(table), "0100007F:A001 0100007F:1C03"); user != 1000 || err != nil {
		t.Errorf("got user %d, %v", user, err)
	}
	if user, err := findSocket(strings.NewReader(table), "0100007F:A002 0100007F:1C03"); !errors.Is(err, errNoSocket) {
		t.Errorf("got user %d, %v", user, err)
	}
}

func FuzzParameters(f *testing.F) {
	f.Add(`from=-1d12h&to=1767311999.5&label=pod%3D~w.*&label=comm!%3D"a"&focus=^main$&hide_kernel&by=thread&format=svg`)
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		p, sample := parametersIn(values), stack.Sample{Process: "app", Stack: []*stack.Location{{}}}
		from, to, rangeErr := p.timeRange("")
		if rangeErr == nil && !from.Before(to) {
			t.Errorf("a range from %s to %s", from, to)
		}
		picked, labelErr := p.filter()
		if labelErr == nil {
			picked.Owner(&sample)
		}
		frames, framesErr := p.frames()
		frames.Apply(&stack.Profile{Samples: []stack.Sample{sample}})
		_, detailErr := p.detail()
		_, formatErr := p.format()
		for _, err := range []error{rangeErr, labelErr, framesErr, detailErr, formatErr} {
			if _, mistake := errors.AsType[badRequest](err); err != nil && !mistake {
				t.Errorf("%v is not blamed on the request", err)
			}
		}
	})
}
