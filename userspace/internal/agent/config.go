package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/labels"
)

const (
	maxConfigBytes = 1 << 20
	maxMergeDepth  = 4
	maxKeys        = 1000
)

// parcaKeys holds parca-agent's own flags, or the first words of groups of them. Its file may have any beside the rules.
var parcaKeys = []string{
	"analytics-opt-out", "bpf", "clock-sync-interval", "collect-custom-labels", "config-path", "debuginfo", "dwarf-unwinding",
	"enable-oom-prof", "environment-type", "gpu", "http-address", "include-env-var", "instrument-cuda-launch",
	"java-unwinding-disable", "local-store", "log", "machine-id", "memlock-rlimit", "merge-gpu-profiles", "metadata",
	"mutex-profile-fraction", "block-profile-rate", "object-file-pool", "off-cpu-threshold", "offline-mode", "otel-tags",
	"otlp-address", "otlp-exporter", "otlp-logging", "probe-config-file", "profiling", "python-unwinding-disable",
	"remote-store", "ruby-unwinding-disable", "symbolize-go", "symbolizer", "telemetry", "tracers", "use-v2-schema",
	"verbose-bpf-logging", "allow-running-as-non-root", "allow-running-in-non-root-pid-namespace", "ignore-unsafe-kernel-version",
}

// ReadConfig applies the file that --config names, if any, to the flags that the command line did not set.
func (o *Options) ReadConfig(flags *pflag.FlagSet) (warnings []string, err error) {
	if o.config == "" {
		return nil, nil
	}
	text, err := readSmallFile(o.config, maxConfigBytes)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	reader := configReader{flags: flags}
	if reader.read(text); len(reader.mistakes) > 0 {
		return nil, errors.New(strings.Join(o.inConfig(reader.mistakes), "\n"))
	}
	o.rules = reader.rules
	return o.inConfig(append(reader.warnings, labels.Warnings(o.rules, o.labels)...)), nil
}

func (o *Options) inConfig(messages []string) []string {
	for i, message := range messages {
		messages[i] = printable.String(o.config + ": " + message)
	}
	return messages
}

func readSmallFile(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is larger than %s", name, formatSize(limit))
	}
	return text, err
}

// configReader goes on after a mistake, so that one run shows them all.
type configReader struct {
	flags              *pflag.FlagSet
	rules              []*labels.Rule
	mistakes, warnings []string
}

func (r *configReader) fail(node *yaml.Node, format string, args ...any) {
	r.mistakes = append(r.mistakes, fmt.Sprintf("line %d: ", node.Line)+fmt.Sprintf(format, args...))
}

func (r *configReader) read(text []byte) {
	documents, err := parseDocuments(text)
	if err != nil {
		r.mistakes = append(r.mistakes, syntaxMistake(text, err))
		return
	}
	if len(documents) > 1 {
		r.fail(documents[1], "a second document: put all settings in one")
	} else if len(documents) == 1 {
		for _, entry := range r.entries(documents[0], 0) {
			r.setting(entry.key, entry.value)
		}
	}
}

// parseDocuments returns the documents that are not empty.
func parseDocuments(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if !isNull(document.Content[0]) {
			documents = append(documents, document.Content[0])
		}
	}
}

var parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxMistake finds the line that brings an error about. The parser names the start of its block, or no line.
func syntaxMistake(text []byte, mistake error) string {
	lines := bytes.SplitAfter(text, []byte("\n"))
	line := 1 + sort.Search(len(lines)-1, func(last int) bool {
		_, err := parseDocuments(bytes.Join(lines[:last+1], nil))
		return err != nil && err.Error() == mistake.Error()
	})
	return fmt.Sprintf("line %d: not valid YAML: %s", line, parserPrefix.ReplaceAllString(mistake.Error(), ""))
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// items returns the elements of a list. Anything else stands for a list of itself.
func items(node *yaml.Node) []*yaml.Node {
	switch {
	case node.Kind == yaml.SequenceNode:
		return node.Content
	case isNull(node):
		return nil
	}
	return []*yaml.Node{node}
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own keys and values, and then those that "<<" merges into it.
func (r *configReader) entries(node *yaml.Node, depth int) (entries []entry) {
	if node = resolve(node); node.Kind != yaml.MappingNode {
		r.fail(node, "want \"key: value\" here")
		return nil
	}
	if len(node.Content) > 2*maxKeys {
		r.fail(node, "more than %d keys", maxKeys)
		return nil
	}
	find := func(key *yaml.Node) int {
		return slices.IndexFunc(entries, func(e entry) bool { return flagName(e.key) == flagName(key) })
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], resolve(pair[1])
		if key.ShortTag() == "!!merge" {
			merged = append(merged, items(value)...)
		} else if earlier := find(key); earlier >= 0 {
			r.fail(key, "%s was already given on line %d", key.Value, entries[earlier].key.Line)
		} else {
			entries = append(entries, entry{key, value})
		}
	}
	if len(merged) > 0 && depth+len(merged) > maxMergeDepth {
		r.fail(node, "more than %d mappings merged with <<", maxMergeDepth)
		return nil
	}
	for _, other := range merged {
		for _, e := range r.entries(other, depth+len(merged)) {
			if find(e.key) < 0 {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func (r *configReader) scalar(key, value *yaml.Node) (text string, ok bool) {
	if value = resolve(value); value.Kind != yaml.ScalarNode {
		r.fail(key, "%s takes one value", key.Value)
		return "", false
	}
	if isNull(value) {
		return "", true
	}
	return value.Value, true
}

func flagName(key *yaml.Node) string { return strings.ReplaceAll(key.Value, "_", "-") }

func (r *configReader) setting(key, value *yaml.Node) {
	name := flagName(key)
	switch flag := r.flags.Lookup(name); {
	case name == "relabel-configs":
		for _, item := range items(value) {
			r.rule(item)
		}
	case flag != nil && name != "config" && name != "help":
		// parca-agent's settings can be nested, and it has a group of this name.
		if name == "otlp" && value.Kind == yaml.MappingNode {
			r.ignore(key)
		} else if !flag.Changed {
			r.flag(flag, key, value)
		}
	case slices.ContainsFunc(parcaKeys, func(group string) bool { return strings.HasPrefix(name+"-", group+"-") }):
		r.ignore(key)
	default:
		r.fail(key, "unknown key %q: the keys are relabel_configs and the flags that \"stackweave agent --help\" lists", key.Value)
	}
}

func (r *configReader) ignore(key *yaml.Node) {
	r.warnings = append(r.warnings, fmt.Sprintf("line %d: %s is a setting of parca-agent, and is ignored", key.Line, key.Value))
}

func (r *configReader) flag(flag *pflag.Flag, key, value *yaml.Node) {
	set := func(at *yaml.Node, text string) {
		if err := flag.Value.Set(text); err != nil {
			r.fail(at, "%s: bad value %q: %v", key.Value, text, err)
		}
	}
	values := []*yaml.Node{value}
	switch kind := flag.Value.Type(); {
	case kind == "labelArray" && value.Kind == yaml.MappingNode:
		for _, label := range r.entries(value, 0) {
			if text, ok := r.scalar(label.key, label.value); ok {
				set(label.key, label.key.Value+"="+text)
			}
		}
		return
	case strings.HasSuffix(kind, "Array") || strings.HasSuffix(kind, "Slice"):
		values = items(value)
	case isNull(value):
		r.fail(key, "%s has no value", key.Value)
		return
	}
	for _, value := range values {
		if text, ok := r.scalar(key, value); ok {
			set(value, text)
		}
	}
}

func (r *configReader) rule(node *yaml.Node) {
	rule, before := labels.NewRule(node.Line), len(r.mistakes)
	for _, field := range r.entries(node, 0) {
		if field.key.Value == "source_labels" {
			rule.Sources = r.names(field.key, field.value)
		} else if !slices.Contains(labels.RuleFields, field.key.Value) {
			r.fail(field.key, "unknown key %q: a rule has source_labels, %s", field.key.Value, strings.Join(labels.RuleFields, ", "))
		} else if text, ok := r.scalar(field.key, field.value); ok {
			if err := rule.Set(field.key.Value, text); err != nil {
				r.fail(field.key, "%s: %v", field.key.Value, err)
			}
		}
	}
	if err := rule.Check(); err != nil && len(r.mistakes) == before {
		r.fail(node, "%v", err)
	}
	r.rules = append(r.rules, rule)
}

func (r *configReader) names(key, list *yaml.Node) (names []string) {
	for _, item := range items(list) {
		if name, ok := r.scalar(key, item); ok {
			names = append(names, name)
		}
	}
	return names
}
