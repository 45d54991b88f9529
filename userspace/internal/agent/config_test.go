package agent

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/stackweave/stackweave/internal/testkit"
)

func configure(t *testing.T, text string, args ...string) (*Options, []string, error) {
	t.Helper()
	options, flags := &Options{}, pflag.NewFlagSet("agent", pflag.ContinueOnError)
	options.AddFlags(flags)
	if err := flags.Parse(append(args, "--config", testkit.TempFile(t, "agent.yaml", text))); err != nil {
		t.Fatal(err)
	}
	warnings, err := options.ReadConfig(flags)
	return options, warnings, err
}

const fullConfig = `---
frequency: 99
interval: 5s
data_dir: /srv/profiles
retention: 1d12h
max-size: 1.5 GiB
event: [off-cpu, page-faults]
label:
  region: eu
remote-store-address: parca.example:7070
relabel_configs:
- &copy
  source_labels: [__meta_process_cmdline]
  target_label: command
- <<: *copy
  source_labels:
    - __meta_kubernetes_pod_ip
`

func TestConfig(t *testing.T) {
	for name, text := range map[string]string{"clean": fullConfig, "windows": "\uFEFF" + strings.ReplaceAll(fullConfig, "\n", "\r\n")} {
		o, warnings, err := configure(t, text, "--interval", "2s")
		if err != nil {
			t.Fatal(name, err)
		}
		if o.frequency != 99 || o.interval != 2*time.Second || o.dataDirectory != "/srv/profiles" || o.retention != 36*time.Hour ||
			o.maxSize != 3<<29 || !slices.Equal(o.events, []string{"off-cpu", "page-faults"}) || o.labels["region"] != "eu" || len(o.rules) != 2 {
			t.Errorf("%s: got %+v", name, o)
		}
		if len(warnings) != 2 || !strings.Contains(warnings[0], "line 10: remote-store-address") ||
			!strings.Contains(warnings[1], "line 15: label __meta_kubernetes_pod_ip") {
			t.Errorf("%s: warnings %q", name, warnings)
		}
	}
	if o, _, err := configure(t, "# nothing\n"); err != nil || o.frequency != 19 || o.listen != "127.0.0.1:7171" {
		t.Errorf("an empty file gives %+v, %v", o, err)
	}
}

func TestConfigMistakesNameTheirLine(t *testing.T) {
	const rules = "relabel_configs:\n- action: drop\n"
	for text, want := range map[string]string{
		"node: a\nintervall: 5s":                      `line 2: unknown key "intervall"`,
		"node: a\n\ninterval: 5":                      "line 3: interval: bad value",
		"frequency: 0":                                "line 1: frequency",
		"max-size: 1,5G":                              "line 1: max-size",
		"listen: 7171":                                "line 1: listen",
		"node: [a, b]":                                "line 1: node takes one value",
		"node:":                                       "line 1: node has no value",
		"data-dir: a\ndata_dir: b":                    "line 2: data_dir was already given on line 1",
		"node: a\n---\nnode: b":                       "line 3: a second document",
		"node: a\nlisten:\n\t- x":                     "line 3",
		"```yaml\nnode: a":                            "line 1: not valid YAML",
		"node: a\n\nlisten: *none\n\n":                "line 3: not valid YAML",
		"node: a\nfreq: 9\nevent: [a, b\nlisten: x\n": "line 3: not valid YAML",
		"node: a\nfreq: 9\nlabel:\n    a: b\n  c: d\nlisten: x\n": "line 5: not valid YAML",
		"node: a\nfreq: 9\nlisten: \xfc\n\n":                      "line 3: not valid YAML",
		"node: a\nfreq: 9\nlisten: 'x\nevent: a\n":                "line 3: not valid YAML",
		"- a":                                    "line 1: want",
		rules + "  regex: (a":                    "line 3: regex: error parsing regexp",
		rules + "  source_label: [a]":            "line 3: unknown key",
		rules + "- action: remove":               "line 3: action",
		rules + "- source_labels: [a]":           "line 3: action replace needs a target_label",
		rules + "- &loop {<<: [*loop, *loop]}\n": "line 3: more than",
	} {
		if _, _, err := configure(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(fullConfig))
	f.Fuzz(func(_ *testing.T, text []byte) {
		reader := configReader{flags: pflag.NewFlagSet("agent", pflag.ContinueOnError)}
		new(Options).AddFlags(reader.flags)
		reader.read(text)
	})
}
