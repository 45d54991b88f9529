package cli

import (
	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/collector"
)

// chooseTimelineEvents has a timeline show running, waiting and wakers, unless events were chosen.
func (r *recording) chooseTimelineEvents(cmd *cobra.Command) {
	if len(r.options.Events) == 0 && r.out.wantsTimeline() {
		r.options.Events, r.options.Wakers = []string{"wall"}, r.options.Wakers || !cmd.Flags().Changed("wakers")
	}
}

// keepTimeline has the trace kept, if an output needs it, besides its being printed.
func (r *recording) keepTimeline() {
	if !r.out.wantsTimeline() {
		return
	}
	printEvents := r.options.Trace
	r.keeper = new(collector.Keeper)
	r.options.Trace = func(events []collector.Event) {
		if r.keeper.Add(events); printEvents != nil {
			printEvents(events)
		}
	}
}
