// Package gate finds the functions whose share of a profile grew by more than noise explains.
// docs/gate.md derives the statistic.
package gate

import (
	"cmp"
	"math"
	"slices"
)

const (
	// falseAlarms is the chance, at most, that noise alone fails one comparison.
	falseAlarms = 0.01
	// MinSamples on each side, or MinRuns, are needed for a verdict.
	MinSamples = 30
	MinRuns    = 3
)

// Growth is a function's share before and after, from 0 to 1.
type Growth struct {
	Function string `json:"function"`
	// Measure is "self" if the function's own share grew, and "total" if only that with its callees did.
	Measure string  `json:"measure"`
	Base    float64 `json:"base_share"`
	Share   float64 `json:"share"`
	// Noise is the largest growth that chance explains.
	Noise float64 `json:"noise"`
}

// Verdict is the outcome for one event.
type Verdict struct {
	// Judged is false if there was too little to go on. Nothing has grown then.
	Judged bool `json:"judged"`
	// Grown is beyond both the limit and the noise, own shares first and then the largest growth first.
	Grown []Growth `json:"grown"`
	// Unsure is beyond the limit but within the noise, in the same order.
	Unsure []Growth `json:"within_noise"`
}

// Judge compares recordings of one event. The limit is a growth in share, from 0 to 1.
func Judge(runs, baseRuns []Run, limit float64) Verdict {
	now, base := newSide(runs), newSide(baseRuns)
	bySamples := now.all.samples() >= MinSamples && base.all.samples() >= MinSamples
	byRuns := len(now.runs) >= MinRuns && len(base.runs) >= MinRuns
	counted := now.counted && base.counted
	verdict := Verdict{Judged: bySamples || byRuns && !counted, Grown: []Growth{}, Unsure: []Growth{}}
	if !verdict.Judged {
		return verdict
	}
	// The chance of a false alarm is divided among the shares that could pass the limit. To pick them by what grew would
	// be to peek, so they are picked by what the two sides have together.
	nowSamples, baseSamples := now.all.samples(), base.all.samples()
	chances := 0
	for m := range now.parts {
		if now.share(m)+base.share(m)*max(1, baseSamples/nowSamples) > limit {
			chances++
		}
	}
	chance := falseAlarms / float64(max(chances, 1))
	z, t := normalQuantile(chance), 0.0
	if byRuns {
		t = studentQuantile(chance, len(now.runs)+len(base.runs)-2)
	}
	for m := range now.parts {
		g := Growth{Function: m.function, Measure: "total", Base: base.share(m), Share: now.share(m)}
		if m.self {
			g.Measure = "self"
		}
		const rounding = 1e-12
		if g.Share-g.Base <= limit+rounding {
			continue
		}
		// For weights, the sampling error is only an upper bound, and the spread of real runs is the better witness.
		if !byRuns || counted {
			both := (g.Share*nowSamples + g.Base*baseSamples) / (nowSamples + baseSamples)
			g.Noise = z*math.Sqrt(now.variance(m, both)+base.variance(m, both)) + (1/nowSamples+1/baseSamples)/2
		}
		if byRuns {
			g.Noise = max(g.Noise, t*errorOfRuns(now.shares(m), base.shares(m)))
		}
		if g.Share-g.Base > g.Noise {
			verdict.Grown = append(verdict.Grown, g)
		} else {
			verdict.Unsure = append(verdict.Unsure, g)
		}
	}
	named := map[string]bool{}
	verdict.Grown = onceEach(verdict.Grown, named)
	verdict.Unsure = onceEach(verdict.Unsure, named)
	return verdict
}

// onceEach sorts, and leaves out the functions that were named before.
func onceEach(growths []Growth, named map[string]bool) []Growth {
	// "self" sorts before "total", so a function that grew by both is named for its own share.
	slices.SortFunc(growths, func(a, b Growth) int {
		return cmp.Or(cmp.Compare(a.Measure, b.Measure), cmp.Compare(b.Share-b.Base, a.Share-a.Base), cmp.Compare(a.Function, b.Function))
	})
	return slices.DeleteFunc(growths, func(g Growth) bool {
		before := named[g.Function]
		named[g.Function] = true
		return before
	})
}
