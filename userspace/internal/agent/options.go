package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/stackweave/stackweave/userspace/internal/labels"
	"github.com/stackweave/stackweave/userspace/internal/push"
	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
)

const (
	cpuEvent   = "cpu-clock"
	crashEvent = "crash"

	day          = 24 * time.Hour
	maxFrequency = 100_000
)

// Options holds the agent's settings, from its flags and its configuration file.
type Options struct {
	// Version is the command's version.
	Version string

	config           string
	frequency        int
	events           []string
	wakers           bool
	heapNames        []string
	heapCgroups      []string
	runtimes         []string
	debugDirectories []string
	nameWhenRead     bool
	interval         time.Duration
	memoryLimit      int64

	dataDirectory string
	retention     time.Duration
	maxSize       int64

	listen, tokenFile, certificateFile, keyFile string

	node   string
	labels map[string]string
	rules  []*labels.Rule

	push push.Options
}

// AddFlags declares the flags. Each checks its value as it is set, so that the configuration file can name the line.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	// A configuration file may spell the name out, or have the letter.
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(map[string]string{"frequency": "freq", "F": "freq", "e": "event"}[name], name))
	})
	flags.StringVar(&o.config, "config", "", "read flags and relabel_configs from this YAML `file`")
	flags.VarP(checked(&o.frequency, "19", parseFrequency), "freq", "F", "samples per second on each CPU, in `Hz`")
	flags.StringArrayVarP(&o.events, "event", "e", nil, "also record this `event`, beside cpu-clock and crash; repeatable")
	flags.BoolVar(&o.wakers, "wakers", false, "split off-cpu and wall by the stack that ended each sleep, and show time on the run queue")
	flags.StringArrayVar(&o.heapNames, "heap-comm", nil, "record alloc and heap in the processes of this `name`; repeatable")
	flags.StringArrayVar(&o.heapCgroups, "heap-cgroup", nil, "record alloc and heap in the cgroup at this `path` and below; repeatable")
	all.AddFlag(flags, &o.runtimes)
	flags.StringArrayVar(&o.debugDirectories, "debug-dir", nil, "look for debug files in this `directory` too; repeatable")
	flags.BoolVar(&o.nameWhenRead, "name-when-read", false, "store native frames as addresses and name them when queried, which costs less")
	flags.Var(checked(&o.interval, "10s", durationWithin(100*time.Millisecond, time.Hour)), "interval", "store one profile per `duration`")
	flags.Var(checked(&o.memoryLimit, "0", sizeOrNone(leastMemoryLimit)), "memory-limit", "evict cold tables and symbols to stay within this `size`, such as 80M")

	flags.StringVar(&o.dataDirectory, "data-dir", "/var/lib/stackweave", "keep the history in this `directory`")
	flags.Var(checked(&o.retention, "7d", durationWithin(time.Second, 3650*day)), "retention", "remove history older than this `duration`")
	flags.Var(checked(&o.maxSize, "1G", sizeAtLeast(64<<10)), "max-size", "remove the oldest history beyond this `size`")

	flags.Var(checked(&o.listen, "127.0.0.1:7171", parseAddress), "listen", "serve HTTP on this `address`; other than loopback needs --token-file")
	flags.StringVar(&o.tokenFile, "token-file", "", "admit requests that carry the token in this `file`")
	flags.StringVar(&o.certificateFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	flags.StringVar(&o.keyFile, "tls-key", "", "the certificate's key, a PEM `file`")

	flags.StringVar(&o.node, "node", "", "the `name` in the node label (default: the host name)")
	o.labels = map[string]string{}
	flags.Var(labelsValue(o.labels), "label", "give every process this label, as `name=value`; repeatable")

	o.push.AddFlags(flags)
}

// checkedValue is a flag that has a parser of its own.
type checkedValue[T any] struct {
	value *T
	text  string
	parse func(string) (T, error)
}

func checked[T any](value *T, initial string, parse func(string) (T, error)) pflag.Value {
	*value, _ = parse(initial)
	return &checkedValue[T]{value, initial, parse}
}

func (v *checkedValue[T]) String() string { return v.text }
func (v *checkedValue[T]) Type() string   { return "value" }

func (v *checkedValue[T]) Set(text string) (err error) {
	v.text = text
	*v.value, err = v.parse(text)
	return err
}

type labelsValue map[string]string

func (v labelsValue) String() string { return "" }
func (v labelsValue) Type() string   { return "labelArray" }

func (v labelsValue) Set(text string) error {
	name, value, found := strings.Cut(text, "=")
	if !found || name == "" {
		return errors.New("want name=value")
	}
	v[name] = value
	return nil
}

func parseFrequency(text string) (int, error) {
	frequency, err := strconv.Atoi(text)
	if err != nil || frequency < 1 || frequency > maxFrequency {
		return 0, fmt.Errorf("want a whole number from 1 to %d", maxFrequency)
	}
	return frequency, nil
}

// parseDuration takes days as well, as in 7d or 1d12h.
func parseDuration(text string) (time.Duration, error) {
	days, rest, found := strings.Cut(text, "d")
	if !found {
		return time.ParseDuration(text)
	}
	count, err := strconv.ParseUint(days, 10, 16)
	if err != nil || rest == "" {
		return time.Duration(count) * day, err
	}
	duration, err := time.ParseDuration(rest)
	return time.Duration(count)*day + duration, err
}

func durationWithin(least, most time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		duration, err := parseDuration(text)
		switch {
		case err != nil:
			return 0, errors.New("want a duration with its unit, such as 10s, 5m, 12h or 7d")
		case duration < least || duration > most:
			return 0, fmt.Errorf("want from %s to %s", least, most)
		}
		return duration, nil
	}
}

// sizeAtLeast takes 64M, 64MB, 64Mi and 64MiB alike, as powers of 1024.
func sizeAtLeast(least int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		digits := strings.TrimRightFunc(text, unicode.IsLetter)
		unit := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text[len(digits):]), "B"), "I")
		shift, known := map[string]int{"": 0, "K": 10, "M": 20, "G": 30, "T": 40}[unit]
		number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		switch size := math.Ldexp(number, shift); {
		case err != nil || !known || size >= math.MaxInt64:
			return 0, errors.New("want a size such as 512M or 2G")
		case size < float64(least):
			return 0, fmt.Errorf("want at least %s", formatSize(least))
		default:
			return int64(size), nil
		}
	}
}

func formatSize(size int64) string {
	if size >= 1<<20 {
		return fmt.Sprintf("%dM", size>>20)
	}
	return fmt.Sprintf("%dK", size>>10)
}

func sizeOrNone(least int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		if text == "0" {
			return 0, nil
		}
		return sizeAtLeast(least)(text)
	}
}

func parseAddress(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", errors.New("want an address and a port, such as 127.0.0.1:7171")
	}
	return text, nil
}
