package interpreters_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const phpMain = ";_start…`{main}`"

var phpChains = []chain{
	{"method", phpMain + "`method``Ledger::open``Ledger::post``spin`"},
	{"callback", phpMain + "`callback`;usort`compare``spin`"},
	{"closure", phpMain + "`closure`;array_map`{closure}``spin`"},
	{"builtin", phpMain + "`builtin`;sha1"},
	{"generator", phpMain + "`generator``outer``relay``produce``spin`"},
	{"fiber", "…`worker``spin`"},
	{"deep", phpMain + "`deep`(`descend`){700}`spin`"},
	{"churn", phpMain + "`churn`(;{closure} \\(even.php\\)`even`|;{closure} \\(odd.php\\)`odd`)`spin`"},
}

// withJIT turns on OPcache and one of its compilers.
func withJIT(php []string, mode string) []string {
	return slices.Concat(php, []string{"-d", "opcache.enable_cli=1", "-d", "opcache.jit_buffer_size=16M", "-d", "opcache.jit=" + mode})
}

func testPHP(t *testing.T, php ...string) {
	chains := script(slices.Concat(php, []string{"testdata/chains.php"}))
	chains.requireChains(t, phpChains)
	t.Run("dump", func(t *testing.T) {
		chains.requireDump(t, ` sleep\b.*\n.* doze \(chains\.php\) .*chains\.php:\d+\n(.*\n)*.* array_map\b.*\n.* hang \(chains\.php\)`)
	})
	t.Run("own word", func(t *testing.T) { requireOwnWord(t, 0.97, slices.Concat(php, []string{"testdata/shop.php"})...) })
}

func testJIT(t *testing.T, php ...string) {
	for _, mode := range []string{"tracing", "function"} {
		t.Run(mode, func(t *testing.T) {
			compiled := withJIT(php, mode)
			if on, _ := testkit.Run(t, compiled[0], slices.Concat(compiled[1:], []string{"-r", "echo opcache_get_status()['jit']['on'];"})...); on != "1" {
				t.Fatalf("the JIT is not on: %s", on)
			}
			script(append(compiled, "testdata/chains.php")).requireChains(t, phpChains[:2])
		})
	}
}

func TestPHP(t *testing.T)    { testPHP(t, testkit.Need(t, "php8.2")) }
func TestPHPJIT(t *testing.T) { testJIT(t, testkit.Need(t, "php8.2")) }

// Workers are children of fork, and with OPcache their functions lie in shared memory.
func TestPHPFPM(t *testing.T) {
	directory := t.TempDir()
	const configuration = "[global]\nerror_log=/dev/null\n[shop]\nlisten=${SOCKET}\npm=static\npm.max_children=2\n"
	if err := os.WriteFile(filepath.Join(directory, "fpm.conf"), []byte(configuration), 0o600); err != nil {
		t.Fatal(err)
	}
	page, _ := filepath.Abs("testdata/shop.php")
	const serve = `export SOCKET="$1/socket" SCRIPT_FILENAME="$2" REQUEST_METHOD=GET
		"$0" --nodaemonize --allow-to-run-as-root --fpm-config "$1/fpm.conf" &
		trap 'kill $!; wait' EXIT
		until [ -S "$SOCKET" ]; do kill -0 $!; sleep 0.1; done
		for i in 1 2 3 4 5 6; do "$3" -bind -connect "$SOCKET" | grep -q 'item 4'; done`
	requireOwnWord(t, 0.97, "sh", "-ec", serve, testkit.Need(t, "/usr/sbin/php-fpm8.2"), directory, page, testkit.Need(t, "cgi-fcgi"))
}
