package bpf

import "github.com/stackweave/stackweave/userspace/internal/source"

// decodeScript parts the links by runtime, and each runtime's into runs.
func decodeScript(record *bpfChainRecord, links []bpfLink) *source.Script {
	const anchor = source.FrameKind(bpfFrameKindFRAME_ANCHOR)
	count := len(record.Space.Instances)
	script := &source.Script{Instances: make([]source.Instance, count), Chains: make([]source.Chain, count)}
	for runtime, instance := range record.Space.Instances {
		if record.Space.Present>>runtime&1 != 0 {
			script.Instances[runtime] = source.Instance{File: source.FileID(instance.File), Bias: instance.Bias}
		}
	}
	var run source.Run
	// All runs share one array.
	run.Frames = make([]source.ScriptFrame, 0, len(links))
	var chain *source.Chain
	for _, link := range unroll(links, int(record.Links), int(bpfLinkLimitLEAF_LINKS), bpfLink{}) {
		first := source.Frame(link.First)
		if first == source.Elided {
			run.Elided = len(run.Frames) + 1
			continue
		}
		if chain = &script.Chains[first.Runtime()]; first.Kind() == anchor {
			run.Anchor = link.Second
			chain.Runs, run = append(chain.Runs, run), source.Run{Frames: run.Frames[len(run.Frames):]}
		} else {
			run.Frames = append(run.Frames, source.ScriptFrameOf(first, source.Frame(link.Second)))
		}
	}
	if len(run.Frames) > 0 {
		chain.Runs = append(chain.Runs, run)
	}
	// Only the stack as a whole is marked, so it does not matter whose chain it was.
	script.Chains[0].Broken = record.Broken != 0
	return script
}

// addCode copies the parts of a record of code.
func addCode(code *source.Copies, parts []byte) {
	for len(parts) > 0 {
		part, rest := split[bpfCodePart, byte](parts)
		code.Add(part.Address, rest[:part.Size])
		parts = rest[(part.Size+7)&^7:]
	}
}
