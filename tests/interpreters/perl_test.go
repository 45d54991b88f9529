package interpreters_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

const perlMain = ";_start…;perl_run`<main>`"

var perlChains = []chain{
	{"method", perlMain + "`main::method``Ledger::post``main::spin`"},
	{"sorting", perlMain + "`main::sorting`;Perl_pp_sort…`<sort>``main::spin`"},
	{"named_sorting", perlMain + "`main::named_sorting`…`main::compare``main::spin`"},
	{"magic", perlMain + "`main::magic`…`Slow::FETCH``main::spin`"},
	{"evaluate", perlMain + "`main::evaluate`;<main> \\(eval\\)`main::spin`"},
	{"deep", perlMain + "`main::deep`(`main::descend`){700}`main::spin`"},
	{"unicode", perlMain + "`main::unicode``main::größe``main::计算``main::spin`"},
	{"churn", perlMain + "`main::churn`(;main::calls_even \\(eval\\)`main::even`|;main::calls_odd \\(eval\\)`main::odd`)`main::spin`"},
	{"callback", perlMain + "`main::callback`;(Util\\.so\\+0x\\w+|XS_List__Util_first)`main::__ANON__``main::spin`"},
	{"threads", "…;Perl_call_sv(`main::left`|`main::right`)`main::spin`"},
}

func testPerl(t *testing.T, perl ...string) {
	chains := script(slices.Concat(perl, []string{"testdata/chains.pl"}))
	chains.requireChains(t, perlChains)
	t.Run("own word", func(t *testing.T) {
		const format = `use Pod::Text; until ((times)[0] > 1) { my $p = Pod::Text->new; $p->output_string(\my $text); $p->parse_file($INC{"Pod/Text.pm"}) }`
		// caller() searches the code for statements that were optimised away, where we give the one around them.
		requireOwnWord(t, 0.3, slices.Concat(perl, []string{"-Itestdata", "-MStops", "-e", format})...)
	})
}

func TestPerl(t *testing.T) {
	perl := testkit.Need(t, "/usr/bin/perl")
	testPerl(t, perl)
	script{perl, "testdata/chains.pl"}.requireDump(t, ` main::doze \(chains\.pl\) .*chains\.pl:\d+\n.* <sort> \(chains\.pl\)(.*\n)+.* main::hang \(chains\.pl\)`)
}

// The recorder stands still for all of the child's life, so the child's names are those that the kernel has copied.
func TestPerlThatHasExitedKeepsItsNames(t *testing.T) {
	testkit.NeedRoot(t)
	const script = `sub Ledger::close { getppid for 1 .. 200 } sub leave { Ledger::close(); exit }
		getppid, select undef, undef, undef, 0.02 for 1 .. 20;
		kill STOP => getppid; fork or leave(); wait; kill CONT => getppid`
	recorded, _ := testkit.Record(t, "-e", "syscalls:sys_enter_getppid", "--", testkit.Need(t, "/usr/bin/perl"), "-e", script)
	recorded.Matching(`main::leave`).RequireShare(t, 1, `;main::leave \(-e\);Ledger::close \(-e\);`)
}

// Between two comparisons Perl keeps the sub's frame, which is not shown. The kernel may copy its name at such a moment.
func TestPerlKeepsNamesCopiedBetweenCalls(t *testing.T) {
	testkit.NeedRoot(t)
	const script = `sub compare { $a <=> $b } my @numbers = map rand, 1 .. 1000; my @sorted; @sorted = sort compare @numbers for 1 .. 30`
	recorded, _ := testkit.Record(t, "-F", "997", "--", "sh", "-c", `for i in $(seq 40); do "$0" -e "$1"; done`, testkit.Need(t, "/usr/bin/perl"), script)
	recorded.RequireShare(t, 0.2, `;main::compare \(-e\)`)
	recorded.RequireTotal(t, 0, `;Perl_sortsv_flags;(.*;)?0x`)
}

func TestPerlThroughLibperl(t *testing.T) {
	flags, _ := testkit.Run(t, "/usr/bin/perl", "-MExtUtils::Embed", "-e", "ccopts", "-e", ";ldopts")
	embedded := testkit.Build(t, "embed", "gcc", append([]string{"-O2", "testdata/embed.c"}, strings.Fields(flags)...)...)
	script{embedded, "testdata/chains.pl"}.requireChains(t, perlChains[:2])
}
