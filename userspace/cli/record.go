package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/internal/trigger"
)

func init() { commands = append(commands, recordCommand) }

type recording struct {
	options  collector.Options
	duration time.Duration
	out      outputs
	trace    traceFlags
	// keeper is nil unless an output is a timeline.
	keeper *collector.Keeper
}

func recordCommand() *cobra.Command {
	r := &recording{options: collector.Options{DebuginfodWait: debuginfodWait, Fallback: true, Warn: warn}}
	cmd := &cobra.Command{
		Use:   "record [flags] [-- COMMAND ARG…]",
		Short: "Take stacks and write a flame graph or a profile",
		Long: "Take stacks of a command and its descendants, of some processes, or with no target of the whole machine.\n" +
			"Ctrl-C ends the recording and writes it.",
		Example: "  stackweave record -d 10s\n  stackweave record -F 499 -o build.pb.gz -- make\n  stackweave record -p 1234 -e off-cpu\n" +
			"  stackweave record -p 1234 -d 10s -o slow.timeline.html",
		RunE: r.run,
	}
	flags, o := cmd.Flags(), &r.options
	flags.SetInterspersed(false)
	flags.IntSliceVarP(&o.PIDs, "pid", "p", nil, "record these `PIDs` and the processes that they start")
	flags.StringVar(&o.Cgroup, "cgroup", "", "record the cgroup at `PATH` and those below it")
	flags.StringSliceVar(&o.Names, "comm", nil, "record the processes of this `NAME`, also those that start later (repeatable)")
	flags.VarP((*seconds)(&r.duration), "duration", "d", "end after this `TIME`, such as 10s or 2m")
	flags.StringArrayVarP(&o.Events, "event", "e", nil, "take stacks on `EVENT`; see \"stackweave list\" (repeatable; default cpu-clock)")
	flags.IntVarP(&o.Frequency, "freq", "F", 0, fmt.Sprintf("take `HZ` samples a second on each CPU (default %d)", trigger.DefaultFrequency))
	flags.Uint64VarP(&o.Period, "count", "c", 0, "take one stack every `N` events, or for alloc and heap every N bytes")
	flags.BoolVar(&o.ByThread, "by-thread", false, "keep the threads of a process apart")
	flags.StringArrayVar(&o.DebugDirs, "debug-dir", nil, "look for debug files in `DIR` too (repeatable)")
	all.AddFlag(flags, &o.Runtimes)
	addHaskellFlags(cmd, &o.Haskell)
	flags.StringVar(&o.Weight, "weight", "", "sum a probe's argument `argN`, from arg1, or a uretprobe's retval, in place of counting its hits")
	flags.Var((*seconds)(&o.MinBlock), "min-block", "leave sleeps shorter than this `TIME` out of off-cpu and wall")
	flags.BoolVar(&o.Wakers, "wakers", false, "split off-cpu and wall by the stack that ended each sleep, and show time on the run queue")
	r.trace.addFlags(cmd)
	r.out.addFlags(cmd, "flamegraph.html")
	return cmd
}

func (r *recording) run(cmd *cobra.Command, args []string) error {
	defer r.out.close()
	if err := r.prepare(cmd, args); err != nil {
		return err
	}
	paceGarbage(roomInRecord)
	signals := make(chan os.Signal, 1)
	notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	r.trace.notify(signals)
	defer signal.Stop(signals)
	source, err := collector.Start(r.options)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target := watchTarget(r.options.Command, r.options.PIDs)
	where := onLastLine
	if r.options.Command != nil {
		where = inTitle
	}
	stop := where.show(!r.trace.prints(), func() string { return fmt.Sprintf("recording: %d samples; Ctrl-C ends it", source.Stats().Walks) })
	received := target.await(r.duration, signals)
	stop()
	err = source.Stop()
	target.end(received)
	stop = onLastLine.show(!r.trace.prints(), func() string { return "symbolizing" })
	profile, unfinished := source.Finish()
	if r.keeper != nil {
		r.keeper.Finish(profile)
	}
	if r.out.prints() {
		stop() // or the first line would begin with the progress
	}
	err = errors.Join(err, unfinished, r.trace.finish(), r.out.write(profile))
	stop()
	printSummary(os.Stderr, profile, source.Stats())
	if err != nil {
		return err
	}
	r.out.printWritten()
	return target.status(signals)
}

// prepare refuses what is wrong with the command line before anything starts.
func (r *recording) prepare(cmd *cobra.Command, args []string) error {
	o := &r.options
	if cmd.Flags().Changed("freq") && o.Frequency <= 0 {
		return errors.New("-F must be at least 1")
	}
	if cmd.Flags().Changed("count") && o.Period == 0 {
		return errors.New("-c must be at least 1")
	}
	r.chooseTimelineEvents(cmd)
	events, err := trigger.Parse(o.Events, trigger.Settings{Frequency: o.Frequency, Period: o.Period, Weight: o.Weight})
	if err != nil {
		return err
	}
	var names []string
	for _, event := range events {
		names = append(names, event.Type.Event)
	}
	// An event of memory brings its count of objects along, which should not force a choice with --select.
	if len(events) == 2 && events[1].Kind == trigger.Objects {
		r.out.defaultEvent = names[0]
	}
	if len(args) > 0 {
		if o.Command = userCommand(args); o.Command.Err != nil {
			return o.Command.Err
		}
		r.out.options.Title = strings.Join(args, " ")
	}
	if err := r.trace.prepare(cmd, o, &r.out); err != nil {
		return err
	}
	o.ByThread = o.ByThread || r.out.needsThreads()
	r.keepTimeline()
	return r.out.prepare(names)
}
