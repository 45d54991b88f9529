package v8_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestChains(t *testing.T) { testChains(t, inPath(t)) }

func testChains(t *testing.T, n node) {
	selling := calls("method", `Kiosk\.sell`, `Kiosk\.count`, "spin") + onlyNative
	addon := testkit.Build(t, "addon.node", "gcc", "-O2", "-fomit-frame-pointer", "-shared", "-fPIC", "testdata/addon.c")
	for _, c := range []struct{ name, flags, of, want string }{
		{"method", "", `;spin \(`, fromMain() + selling},
		{"method", "--jitless", `;spin \(`, fromMain() + selling},
		{"method", "--always-sparkplug --no-opt", `;spin \(`, fromMain() + selling},
		{"inlined", "", `;tiny \(`, fromMain("inlined", "small", "tiny") + onlyNative},
		{"callback", "", `;spin \(`, fromMain("callback") + `;forEach` + calls("weigh", "spin") + onlyNative},
		{"deep", "", `;left \(`, fromMain("deep") + `(` + calls("descend") + `){700}` + calls("left")},
		{"generator", "", `;spin \(`, fromMain("generator") + `;next` + calls("produce", "spin") + onlyNative},
		{"promise", "", `;spin \(`, `^[^;]+;_start;.*;node::Start;.*Microtask.*` + calls("fetch", "spin") + onlyNative},
		{"regexp", "", `;search \(`, fromMain("regexp", "search") + `(;test)?` + someNative + `;(<regular expression>|0x\w+)`},
		{"unicode", "", `;spin \(`, fromMain("unicode", "größe", "计算", "spin") + onlyNative},
		{"worker", "", `;spin \(`, `^[^;]+;[^;\[]+;.*Worker::Run;.*` + calls("main") + selling},
		{"addon", "", `;left \(`, fromMain("addon") + someNative + `;visit;call_visitor;napi_call_function` + someNative + calls("left")},
		{"wasm", "", `;left \(`, fromMain("wasm") + `(;[^;]+)*;0x\w+` + calls("left")},
		{"deoptimise", "--deopt-every-n-times=300", `;spin \(`, fromMain("deoptimise", "twitch", "spin") + onlyNative},
	} {
		t.Run(c.name+c.flags, func(t *testing.T) {
			profile, _ := n.record(t, nil, append(strings.Fields(c.flags), chains, c.name, "0.6", addon)...)
			profile.RequireComplete(t, 0.99)
			profile.RequireShare(t, 0.1, c.of)
			profile.Matching(c.of).RequireShare(t, 0.97, c.want)
			// The flag has V8 compact its heap for each deoptimisation, and a function that is being moved cannot be read.
			if c.name == "deoptimise" {
				profile = profile.Without(`;v8::internal::Heap::PerformGarbageCollection`)
			}
			// No frame of the script goes without its name.
			if c.name != "wasm" && c.name != "regexp" {
				profile.Matching(`chains\.js`).Without(`;0x`).RequireNear(t, profile.Matching(`chains\.js`).Total(), 0.02, ``)
			}
		})
	}
}

func TestDeadFunctionsLendNoNames(t *testing.T) { testChurn(t, inPath(t)) }

func testChurn(t *testing.T, n node) {
	profile, _ := n.record(t, nil, "--expose-gc", "--stress-compaction", chains, "churn", "2")
	profile.RequireComplete(t, 0.99)
	inLeaf := profile.Matching(`;(even|odd) \(`)
	inLeaf.RequireShare(t, 0.97, fromMain("churn")+`;made\d+ \(made\d+\.js\);inner\d+ \(made\d+\.js\)`+calls("(even|odd)"))
	made, numbers := regexp.MustCompile(`(?:made|inner)(\d+)`), map[int]bool{}
	for stack := range inLeaf {
		all := made.FindAllStringSubmatch(stack, -1)
		for _, found := range all {
			number, _ := strconv.Atoi(found[1])
			if numbers[number] = true; number%2 == 1 != strings.Contains(stack, ";odd (") || found[1] != all[0][1] {
				t.Errorf("these functions never called each other: %s", stack)
			}
		}
	}
	if len(numbers) < 20 {
		t.Errorf("%d samples show only %d functions", inLeaf.Total(), len(numbers))
	}
}

func TestScriptsThatExitAtOnce(t *testing.T) { testShortScripts(t, inPath(t)) }

func testShortScripts(t *testing.T, n node) {
	profile, _ := testkit.Record(t, "-F", "997", "--", "sh", "-c", `for i in 1 2 3 4 5 6; do "$0" "$1" unicode 0.08; done`, string(n), chains)
	profile.RequireComplete(t, 0.99)
	profile.RequireShare(t, 0.1, `;spin \(`)
	profile.Matching(`;spin \(`).RequireShare(t, 0.97, fromMain("unicode", "größe", "计算", "spin"))
}

func TestInAContainer(t *testing.T) {
	n, hidden := inPath(t), t.TempDir()
	const script = `mount -t tmpfs none "$1" && cp "$2" "$1" && exec "$0" "$1/chains.js" method 0.5`
	profile, _ := testkit.Record(t, "-F", "997", "--", "unshare", "-pfm", "sh", "-c", script, string(n), hidden, chains)
	profile.Matching(`;spin \(`).RequireShare(t, 0.97, fromMain("method", `Kiosk\.sell`, `Kiosk\.count`, "spin"))
}

func TestRuntimeCanBeChosenAsNode(t *testing.T) {
	n := inPath(t)
	profile, _ := n.record(t, []string{"--runtimes=python"}, chains, "method", "0.3")
	profile.RequireShare(t, 1, `^[^;]+`+onlyNative)
	profile, _ = n.record(t, []string{"--runtimes=node"}, chains, "method", "0.3")
	profile.RequireShare(t, 0.2, fromMain("method"))
}
