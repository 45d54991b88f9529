package collector

import (
	"strings"
	"testing"

	"github.com/stackweave/stackweave/userspace/internal/source"
	"github.com/stackweave/stackweave/userspace/stack"
)

func TestOnlyATasksOwnWakeUpsAreBlamedOnIt(t *testing.T) {
	const (
		timer    = "hrtimer_wakeup __sysvec_apic_timer_interrupt"
		received = "tcp_v4_rcv process_backlog net_rx_action handle_softirqs"
		sent     = " __local_bh_enable_ip __dev_queue_xmit tcp_sendmsg"
		entered  = " sysvec_apic_timer_interrupt asm_sysvec_apic_timer_interrupt"
	)
	for _, c := range []struct {
		kind source.WakerKind
		// The frames begin at the leaf. Those of an interrupt end at the bar.
		frames string
		isOwn  bool
	}{
		{source.WakerTask, "futex_wake", true},
		{source.WakerTask, received + "| run_ksoftirqd kthread", false},
		{source.WakerSender, received + sent, true},
		{source.WakerSender, timer + "|" + entered + sent, false},
		{source.WakerSender, received + "| irq_exit_rcu" + entered + sent, false},
		{source.WakerSender, "process_timeout run_timer_softirq handle_softirqs|" + sent, false},
		{source.WakerTrap, timer + "|" + entered, false},
		{source.WakerTrap, "rwsem_wake do_user_addr_fault asm_exc_page_fault", true},
		{source.WakerTrap, "|0xffffffff81000010", false},
		{source.WakerInterrupt, "ata_qc_complete __common_interrupt| common_interrupt vfs_read", false},
	} {
		var frames []*stack.Location
		for name := range strings.FieldsSeq(strings.ReplaceAll(c.frames, "|", "")) {
			frames = append(frames, &stack.Location{Kind: stack.Kernel, Lines: []stack.Line{{Function: name}}})
		}
		own, _, _ := strings.Cut(c.frames, "|")
		kind, kept := blame(c.kind, frames)
		if c.kind == source.WakerTrap && c.isOwn {
			own += " [incomplete]"
		}
		if (kind == source.WakerTask) != c.isOwn || len(kept) != len(strings.Fields(own)) {
			t.Errorf("%s: kind %d, with %d frames", c.frames, kind, len(kept))
		}
	}
}

func TestReportsKnowEachMarkerOfAWaker(t *testing.T) {
	for _, one := range impersonal {
		if !one.marker.EndsWait() {
			t.Error(one.marker.Name(0))
		}
	}
}
