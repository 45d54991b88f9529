// Package ruby_test holds Ruby's stacks against chains that are known, and against the interpreter's own word.
package ruby_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// ruby is an interpreter under test, with its flags.
type ruby struct {
	version string
	command []string
}

func debian(t *testing.T, flags ...string) ruby {
	t.Helper()
	testkit.NeedRoot(t)
	return ruby{"3.1", append([]string{testkit.Need(t, "/usr/bin/ruby"), "--disable-gems"}, flags...)}
}

func (r ruby) with(args ...string) []string { return slices.Concat(r.command, args) }

func (r ruby) record(t *testing.T, args ...string) testkit.Folded {
	t.Helper()
	profile, _ := testkit.Record(t, slices.Concat([]string{"--runtimes=ruby", "-F", "997", "--"}, r.with("testdata/chains.rb"), args)...)
	return profile
}

var className = regexp.MustCompile(`[A-Z][\w:]*[#.]`)

// calls is a pattern for frames that follow one another. A C function's name ends in "!". The others are in chains.rb.
func (r ruby) calls(names ...string) (pattern string) {
	for _, name := range names {
		if r.version == "3.2" {
			name = className.ReplaceAllString(name, "")
		}
		if function, isC := strings.CutSuffix(name, "!"); isC {
			pattern += ";" + function + `( \(<internal:\w+>\))?`
		} else {
			pattern += ";" + name + ` \(chains\.rb\)`
		}
	}
	return pattern
}

// inCase is calls after a whole native stack and the frames that repeat a case.
func (r ruby) inCase(name string, names ...string) string {
	method := "Object#" + name + "_case"
	return `^[^;]+;_start;[^(]*;ruby_run_node;[^(]+` + r.calls(append([]string{"<main>", method, "Object#repeatedly", "block in " + method}, names...)...)
}

// onlyNative lets a stack end in frames that are not Ruby's.
const onlyNative = `(;[^;(#]+)*$`

func TestChains(t *testing.T) { testChains(t, debian(t)) }

func TestChainsUnderYJIT(t *testing.T) {
	testChains(t, debian(t, "--yjit", "--yjit-call-threshold=1", "--yjit-exec-mem-size=4"), "methods", "callback", "fiber")
}

func testChains(t *testing.T, r ruby, only ...string) {
	const spin, root = "Object#spin", `^[^;]+(;[^;(\[]+)+`
	for name, want := range map[string]string{
		"methods":    r.inCase("methods", "Farm.open", "Farm#plough", "Tools#sharpen", spin),
		"callback":   r.inCase("callback", "Farm#harvest", "Enumerable#sort_by!", "Array#each!", "block in Farm#harvest", "Farm#weigh", spin),
		"unicode":    r.inCase("unicode", "Farm#耕す", spin),
		"exception":  r.inCase("exception", "Farm#recover", "rescue in Farm#recover", spin),
		"deep":       r.inCase("deep") + `(` + r.calls("Object#descend") + `){700}` + r.calls(spin),
		"extension":  r.inCase("extension", "Zlib::Deflate.deflate!") + `;.*;deflate`,
		"fiber":      root + r.calls("block in Object#fiber_case", spin),
		"enumerator": root + r.calls("Enumerator#each!", "Enumerator::Generator#each!", "block in Object#enumerator_case", spin),
		"threads":    root + r.calls("block in Object#threads_case", "Object#(left|right)", "Object#repeatedly", "block in Object#(left|right)", spin),
		"ractor":     root + r.calls("block in Object#ractor_case", "Object#left", "Object#repeatedly", "block in Object#left", spin),
	} {
		if len(only) > 0 && !slices.Contains(only, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			profile, complete := r.record(t, name), 0.99
			// While YJIT compiles, the code that called it is not executable, and is no caller to a walk.
			if slices.Contains(r.command, "--yjit") {
				complete = 0.96
			}
			profile.RequireComplete(t, complete)
			profile.RequireShare(t, 0.5, want+onlyNative)
			// The loop is seen only where Ruby's frames are missing.
			working := profile.Matching(`spin \(|[;.]deflate;.*;deflate(;|$)|;rb_vm_exec`)
			working.RequireShare(t, 0.97, want+onlyNative)
			t.Logf("%d of %d samples show the chain", working.Matching(want+onlyNative).Total(), working.Total())
		})
	}
}

func TestDeadMethodsLendNoNames(t *testing.T) { testChurn(t, debian(t)) }

func testChurn(t *testing.T, r ruby) {
	inLeaf := r.record(t, "churn").Matching(`(even|odd) \(`)
	inLeaf.RequireShare(t, 0.97, r.inCase("churn")+`;made\d+ \(made\d+\.rb\)`+r.calls("Object#(even|odd)"))
	made := regexp.MustCompile(`;made(\d+) \(made(\d+)\.rb\);(?:Object#)?(even|odd) `)
	for stack := range inLeaf {
		if found := made.FindStringSubmatch(stack); found != nil {
			if number, _ := strconv.Atoi(found[1]); found[1] != found[2] || number%2 == 1 != (found[3] == "odd") {
				t.Errorf("that method never called %s: %s", found[3], stack)
			}
		}
	}
}

func TestScriptsThatExitAtOnce(t *testing.T) {
	r := debian(t)
	profile, _ := testkit.Record(t, "-F", "997", "--", r.command[0], "--disable-gems", "-e",
		`8.times { system(*ARGV) }`, "--", "unshare", "-pf", r.command[0], "--disable-gems", "testdata/chains.rb", "callback", "0.03")
	profile.Matching(`spin \(`).RequireShare(t, 0.97, r.inCase("callback", "Farm#harvest", "Enumerable#sort_by!", "Array#each!"))
}

func TestUnknownVersionGivesNativeStacksAndSaysWhy(t *testing.T) {
	r, directory := debian(t), t.TempDir()
	const library = "libruby-3.1.so.3.1"
	image, err := os.ReadFile("/usr/lib/x86_64-linux-gnu/" + library)
	if err != nil {
		t.Fatal(err)
	}
	// ruby_api_version follows ruby_version.
	image = bytes.Replace(image, []byte("3.1.2\x00\x00\x03\x00\x00\x00\x01"), []byte("3.1.2\x00\x00\x03\x00\x00\x00\x63"), 1)
	if err := os.WriteFile(filepath.Join(directory, library), image, 0o600); err != nil {
		t.Fatal(err)
	}
	// The interpreter gives up when it first loads an extension, so it is started many times.
	const script = `for i in $(seq 20); do LD_LIBRARY_PATH=$1 "$0" --disable-gems -e 1 2>/dev/null; done; true`
	profile, summary := testkit.Record(t, "-F", "997", "--", "sh", "-c", script, r.command[0], directory)
	profile.RequireShare(t, 1, `^[^(]*$`)
	if strings.Count(summary, "Ruby 3.99") != 1 || !strings.Contains(summary, "3.1 to 4.0") {
		t.Errorf("the summary does not say why, once:\n%s", summary)
	}
}
