package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/inspect"
	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
	"github.com/stackweave/stackweave/userspace/stack"
)

func init() { commands = append(commands, dumpCommand) }

var comparisons = map[string]func(a, b stack.Call) bool{
	"address": stack.SameAddress, "offset": stack.SameOffset, "function": stack.SameFunction, "line": stack.SameLine,
}

type dumping struct {
	options inspect.Options
	pids    []int
	core    string
	moved   inspect.CoreOptions
	onCrash bool

	tree, json, verbose, all bool
	mergeBy                  string
	goroutines               bool
	out                      outputs
}

func dumpCommand() *cobra.Command {
	d := &dumping{options: inspect.Options{DebuginfodWait: debuginfodWait, ShareFrames: true}}
	cmd := &cobra.Command{
		Use:   "dump (-p PID,… | --core FILE | --on-crash -- COMMAND ARG…) [flags]",
		Short: "Print every thread's stack, from a live process, a core or a crash",
		Long: "Print where every thread of a program is right now, with arguments and variables if you ask for them.\n" +
			"A live process is paused only while its registers and memory are read.",
		Example: "  stackweave dump -p 1234 --args\n  stackweave dump -p 1234,1235 --tree\n" +
			"  stackweave dump --core core --exe ./shop --locals\n  stackweave dump --on-crash --args -- make check",
		RunE: d.run,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.IntSliceVarP(&d.pids, "pid", "p", nil, "dump the live processes with these `PIDs`")
	flags.StringVar(&d.core, "core", "", "dump the core `FILE`, from the kernel or from gcore")
	flags.StringVar(&d.moved.Executable, "exe", "", "the `FILE` that the core's program is now")
	flags.StringVar(&d.moved.Sysroot, "sysroot", "", "look for the core's files under `DIR`")
	flags.BoolVar(&d.onCrash, "on-crash", false, "run a command, and dump it or any descendant that dies of a signal")
	flags.BoolVar(&d.options.Arguments, "args", false, "show each call's arguments")
	all.AddFlag(flags, &d.options.Runtimes)
	flags.BoolVar(&d.options.Locals, "locals", false, "show each call's variables")
	flags.BoolVar(&d.tree, "tree", false, "merge all threads into one call tree")
	flags.StringVar(&d.mergeBy, "merge-by", "function", "the `KEY` by which the tree's frames are the same: address, offset, function or line")
	flags.BoolVar(&d.json, "json", false, "print everything as JSON")
	flags.BoolVarP(&d.verbose, "verbose", "v", false, "show all that is known of each frame and variable")
	flags.BoolVar(&d.all, "all", false, "print each repeat of a recursion, and each of the Haskell threads or goroutines that have one stack")
	flags.BoolVar(&d.goroutines, "goroutines", false, "count a Go program's goroutines in the tree and the profile, in place of its threads")
	flags.BoolVar(&d.options.WholeHeap, "whole-heap", false, "copy a Haskell heap of any size, to find the threads that are stuck")
	flags.StringArrayVar(&d.options.DebugDirs, "debug-dir", nil, "look for debug files in `DIR` too (repeatable)")
	d.out.addFlags(cmd)
	_ = flags.MarkHidden("select") // there is one event only
	return cmd
}

func (d *dumping) run(cmd *cobra.Command, args []string) error {
	defer d.out.close()
	if err := d.prepare(cmd, args); err != nil {
		return err
	}
	paceGarbage(roomInDump)
	inspector := inspect.New(d.options)
	defer inspector.Close()
	if d.onCrash {
		return d.follow(inspector, args)
	}
	processes, err := d.read(inspector)
	if len(processes) == 0 {
		return err
	}
	if err = errors.Join(err, d.print(processes)); !d.out.wantsProfile() {
		return err
	}
	return errors.Join(err, d.write(inspect.Profile(d.counted(processes))))
}

// prepare refuses what is wrong with the command line before any process is touched.
func (d *dumping) prepare(cmd *cobra.Command, args []string) error {
	sources := slices.DeleteFunc([]bool{len(d.pids) > 0, d.core != "", d.onCrash}, func(given bool) bool { return !given })
	switch {
	case len(sources) != 1:
		return errors.New("say what to dump with exactly one of -p PID, --core FILE and --on-crash -- COMMAND")
	case d.onCrash && len(args) == 0:
		return errors.New("--on-crash needs a command: stackweave dump --on-crash -- COMMAND ARG…")
	case !d.onCrash && len(args) > 0:
		return fmt.Errorf("unexpected %q: PIDs are joined by commas, a core's program goes after --exe, and a command after --on-crash", args[0])
	case d.core == "" && d.moved != inspect.CoreOptions{}:
		return errors.New("--exe and --sysroot go with --core")
	case len(d.pids) > 0 && slices.Min(d.pids) <= 0:
		return fmt.Errorf("-p %d: a PID is at least 1", slices.Min(d.pids))
	case comparisons[d.mergeBy] == nil:
		return fmt.Errorf("--merge-by %s: want address, offset, function or line", d.mergeBy)
	case d.json && slices.Contains(d.out.paths, "-"):
		return errors.New("--json and -o - both want standard output")
	case d.json && d.out.asksForView():
		return errors.New("--json cannot share standard output with --top or --list")
	}
	d.all = d.all || d.verbose
	d.options.SkipRepeats = !d.all && !d.json
	d.tree = d.tree || cmd.Flags().Changed("merge-by")
	return d.out.prepare([]string{inspect.Profile(nil).Types[0].Event})
}

// read goes on past a process that fails.
func (d *dumping) read(inspector *inspect.Inspector) (processes []*inspect.Process, failures error) {
	keep := func(process *inspect.Process, err error) {
		if failures = errors.Join(failures, err); err == nil {
			processes = append(processes, process)
		}
	}
	if d.core != "" {
		keep(inspector.Core(d.core, d.moved))
	}
	seen := map[int]bool{}
	for _, pid := range d.pids {
		if status, err := proc.ReadStatus(pid); err == nil {
			pid = status.PID // a thread's id stands for its process
		}
		if !seen[pid] {
			seen[pid] = true
			keep(inspector.Process(pid))
		}
	}
	return processes, failures
}

// follow runs a command, prints each crash as it happens, and passes on the command's status.
func (d *dumping) follow(inspector *inspect.Inspector, args []string) error {
	command := userCommand(args)
	signals := make(chan os.Signal, 1)
	notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer close(signals)
	defer signal.Stop(signals)
	var failures error
	profile := inspect.Profile(nil)
	err := inspector.OnCrash(command, func() { go forwardSignals(signals, command.Process) }, func(process *inspect.Process) {
		crashed := []*inspect.Process{process}
		failures = errors.Join(failures, d.print(crashed))
		if d.out.wantsProfile() {
			profile.Samples = append(profile.Samples, inspect.Profile(d.counted(crashed)).Samples...)
		}
	})
	if _, ended := errors.AsType[*exec.ExitError](err); err != nil && !ended {
		return err
	}
	if len(profile.Samples) > 0 {
		failures = errors.Join(failures, d.write(profile))
	}
	if failures != nil {
		return failures
	}
	return statusOf(command.ProcessState.Sys().(syscall.WaitStatus), 0)
}

func (d *dumping) print(processes []*inspect.Process) error {
	defer printDumpNotes(processes)
	if slices.Contains(d.out.paths, "-") {
		return nil
	}
	var tree *stack.CallTree
	if d.tree {
		tree = inspect.Tree(d.counted(processes), comparisons[d.mergeBy])
	}
	const bufferSize = 64 << 10
	out := bufio.NewWriterSize(os.Stdout, bufferSize)
	if d.json {
		return errors.Join(printDumpJSON(out, processes, tree, d.mergeBy), out.Flush())
	}
	text := dumpText{out: out, verbose: d.verbose, arguments: d.options.Arguments, all: d.all, sites: map[callSite]string{}}
	if d.tree {
		text.merged(processes, tree, d.mergeBy)
	} else {
		text.processes(processes)
	}
	return out.Flush()
}

// counted returns the processes as the tree and the profile count them.
func (d *dumping) counted(processes []*inspect.Process) []*inspect.Process {
	if !d.goroutines {
		return processes
	}
	views := make([]*inspect.Process, len(processes))
	for i, p := range processes {
		views[i] = p.ByGoroutine()
	}
	return views
}

func (d *dumping) write(profile *stack.Profile) error {
	profile.Start = time.Now()
	if err := d.out.write(profile); err != nil {
		return err
	}
	d.out.printWritten()
	return nil
}
