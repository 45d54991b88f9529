package hotspot_test

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const debian = "/usr/lib/jvm/java-17-openjdk-amd64/bin/javac"

func TestDebian(t *testing.T) {
	j := newJDK(t, debian)
	testJDK(t, j)
	t.Run("choice", func(t *testing.T) { testChoice(t, j) })
}

func testJDK(t *testing.T, j jdk) {
	t.Run("chains", func(t *testing.T) { testChains(t, j) })
	t.Run("whole", func(t *testing.T) { testWholeChains(t, j) })
	t.Run("walkers", func(t *testing.T) { testWalkersAgree(t, j) })
	t.Run("gone", func(t *testing.T) { testGoneBeforeItIsRead(t, j) })
	t.Run("lines", func(t *testing.T) { testLines(t, j) })
	t.Run("churn", func(t *testing.T) { testChurn(t, j) })
	t.Run("allocations", j.testAllocations)
	t.Run("dump", func(t *testing.T) { testDump(t, j) })
	t.Run("javac", func(t *testing.T) { testStuck(t, j, "javac", "1", t.TempDir()) })
	t.Run("server", func(t *testing.T) { testStuck(t, j, "server", "150") })
}

func (j jdk) library(t *testing.T) string {
	include := "-I" + filepath.Join(j.home, "include")
	return "-Dlibrary=" + testkit.Build(t, "foreign.so", "gcc", "-O2", "-shared", "-fPIC", include, include+"/linux", "testdata/foreign.c")
}

// requireShown checks the share of a profile that is complete and has all its names.
func requireShown(t *testing.T, profile testkit.Folded) {
	t.Helper()
	total := float64(profile.Total())
	t.Logf("%.0f samples, %.2f%% complete, %.2f%% with all names", total,
		100*float64(profile.Without(`\[incomplete`).Total())/total, 100*float64(profile.Without(nameless).Total())/total)
	profile.RequireComplete(t, 0.99)
	if lacking := profile.Matching(nameless); float64(lacking.Total()) > total*0.03 {
		t.Errorf("too many frames have no name:\n%s", lacking)
	}
}

// testChains runs the cases in one process with stock flags, each from the interpreter through both compilers.
func testChains(t *testing.T, j jdk) {
	profile, _ := j.record(t, j.library(t), "shop.Chains", "200", "deep", "calls", "brief", "lambda", "text",
		"foreign", "intrinsic", "exception", "garbage")
	requireShown(t, profile)
	const descend = `(;shop\.Chains\.descend)`
	var known, all int64
	for _, c := range []struct{ of, want string }{
		{calls("calls"), prefixOf("$Depot.ship", "$Depot.pack", "spin") + noMoreJava},
		{calls("deep"), `(` + descend + `{700}` + calls("spin") + `|` + descend + `{0,700})` + noMoreJava},
		{calls("brief"), `(` + calls("measure") + `(;shop\.Chains\$(Square|Line|Dot)\.area)?)?` + noMoreJava},
		{calls("lambda"), prefixOf("apply", "lambda$lambda$0", "spin") + noMoreJava},
		{calls("größe"), prefixOf("spin") + noMoreJava},
		{calls("foreign", "down"), `;Java_shop_Chains_down(;grind|;jni_CallStaticLongMethod` + prefixOf("up", "spin") + `)?` + noMoreJava},
		{calls("intrinsic"), prefixOf("copy") + `(;java\.(util\.zip|lang\.System)\.[^;]+)*` + noMoreJava},
		{calls("exception"), `(` + calls("fail") + `){0,6}(;java\.lang\.[^;]+)*` + noMoreJava},
	} {
		// The first turn of each loads classes and links calls.
		of := profile.Matching(c.of + `(;|$)`).Without(`ClassLoader\.loadClass|MethodHandleNatives|ClassLoader\.findNative`)
		known, all = known+of.Matching(inTurn+c.of+c.want).Total(), all+of.Total()
		// A case that is inlined whole leaves too few samples to judge by themselves.
		if of.Total() >= 100 {
			of.RequireShare(t, 0.9, inTurn+c.of+c.want)
		}
	}
	if t.Logf("%d of %d samples show the known chain", known, all); known < all*97/100 || all < 300 {
		t.Error("too few show the known chain")
	}
	profile.Matching(`shop\.`).Without(calls("<clinit>")).RequireShare(t, 0.97, launched+calls("main"))
	profile.RequireShare(t, 0.02, calls("deep")+descend+`{698}`)
	profile.RequireShare(t, 0.02, `;jni_CallStaticLongMethod`+calls("up"))
	profile.RequireShare(t, 0.01, `;CompileBroker::compiler_thread_loop;`)
	profile.RequireShare(t, 0.001, `;(VMThread|GCTaskThread|GangWorker|WorkerThread)::run;`)
	profile.RequireShare(t, 0.005, `;StubRoutines::\w*(arraycopy|CRC32)`)
}

// testWholeChains leaves nothing to inlining, so that each frame is known, and ends the process with no warning.
func testWholeChains(t *testing.T, j jdk) {
	profile, _ := j.record(t, "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,shop.*::*", "shop.Chains", "300", "deep", "brief", "lambda", "calls", "halt")
	requireShown(t, profile)
	profile.Matching(calls("spin")).RequireShare(t, 0.97, inTurn+`(`+calls("deep")+`(`+calls("descend")+`){700}|`+
		calls("lambda", "apply", "lambda$lambda$0")+`|`+calls("calls", "$Depot.ship", "$Depot.pack")+`)`+calls("spin")+noMoreJava)
	profile.Matching(`\.area|;[iv]table `).RequireShare(t, 0.97, inTurn+calls("brief", "measure")+`;([^;]+\.area|[iv]table [^;]+)`+noMoreJava)
	for _, name := range []string{"deep", "brief", "lambda", "calls"} {
		profile.RequireShare(t, 0.05, calls(name))
	}
}

// testGoneBeforeItIsRead keeps the recorder stopped for all of a program's life.
func testGoneBeforeItIsRead(t *testing.T, j jdk) {
	// The first run has the tables made. The shell's parent is the recorder.
	const script = `"$@" 300 calls; trap 'kill -CONT $PPID' EXIT; kill -STOP $PPID; "$@" 300 text halt`
	command := j.command("-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,shop.*::*", "shop.Chains")
	profile, _ := testkit.Record(t, append([]string{"-F", "499", "--", "sh", "-c", script, "sh"}, command...)...)
	profile.RequireShare(t, 0.1, inTurn+calls("größe", "spin"))
	t.Logf("%d of %d samples lack a name", profile.Matching(nameless).Total(), profile.Total())
}

func testWalkersAgree(t *testing.T, j jdk) {
	t.Setenv("STACKWEAVE_COMPARE_WALKERS", "1")
	_, summary := j.record(t, j.library(t), "shop.Chains", "100", "brief", "foreign", "intrinsic", "exception")
	differ, compared := testkit.WalkersDiffer(t, summary)
	if compared < 100 || differ > compared/20 {
		t.Error(summary)
	}
	t.Logf("%d of %d differ", differ, compared)
}

func testLines(t *testing.T, j jdk) {
	// With this flag, what is inlined is known at every instruction.
	output := filepath.Join(t.TempDir(), "out.pb.gz")
	command := j.command("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "shop.Chains", "600", "calls")
	testkit.Run(t, testkit.Stackweave(t), append([]string{"record", "-F", "997", "-o", output, "--"}, command...)...)
	folded := filepath.Join(t.TempDir(), "out.folded")
	testkit.Run(t, testkit.Stackweave(t), "report", output, "-o", folded)
	testkit.ReadFolded(t, folded).Matching(calls("turn")).RequireShare(t, 0.9, inTurn+calls("calls", "$Depot.ship", "$Depot.pack", "spin")+noMoreJava)
	listing, _ := testkit.Run(t, testkit.Stackweave(t), "report", output, "--list", `Chains\.spin$`, "--source-dir", "testdata")
	if !regexp.MustCompile(`(?m)^\s*[1-9]\d.*// the hot line$`).MatchString(listing) {
		t.Errorf("the hot line has no cost:\n%s", listing)
	}
}

func testChurn(t *testing.T, j jdk) {
	profile, _ := j.record(t, "-Xmx32m", "-XX:ReservedCodeCacheSize=4m", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,shop.Churn::even",
		"-XX:CompileCommand=dontinline,shop.Churn::odd", "shop.Churn", "60")
	t.Logf("%d of %d samples are incomplete", profile.Matching(`\[incomplete`).Total(), profile.Total())
	profile.RequireComplete(t, 0.98)
	inLeaf := profile.Matching(`;shop\.Churn\.(even|odd)`)
	made, numbers := regexp.MustCompile(`Made(\d+)\.work;shop\.Churn\.(even|odd)`), map[string]bool{}
	for stack := range inLeaf {
		if found := made.FindStringSubmatch(stack); found != nil {
			if numbers[found[1]] = true; found[1][len(found[1])-1]%2 == 1 != (found[2] == "odd") {
				t.Errorf("that class never called %s: %s", found[2], stack)
			}
		}
	}
	t.Logf("%d of %d samples have their class, and show %d classes", inLeaf.Matching(made.String()).Total(), inLeaf.Total(), len(numbers))
	inLeaf.RequireShare(t, 0.95, launched+`;shop\.Churn\.main;shop\.Churn\.use;(shop\.Churn\$Made\d+\.work|0x[0-9a-f]+);shop\.Churn\.(even|odd)`)
	if len(numbers) < 10 {
		t.Errorf("only %d classes are named", len(numbers))
	}
}

func testChoice(t *testing.T, j jdk) {
	for choice, want := range map[string]bool{"java": true, "python": false} {
		profile, _ := testkit.Record(t, append([]string{"-F", "997", "--runtimes", choice, "--"}, j.command("shop.Chains", "100", "calls")...)...)
		if named := len(profile.Matching(`shop\.`)) > 0; named != want {
			t.Errorf("with --runtimes %s:\n%s", choice, profile)
		}
	}
}
