package jit_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestLuaJIT(t *testing.T) {
	profile, _ := testkit.Record(t, "-F", "997", "--", testkit.Need(t, "luajit"), "testdata/chain.lua")
	profile.RequireComplete(t, 0.97)
	const trace = `;0x[0-9a-f]+(;|$)`
	profile.RequireShare(t, 0.7, trace)
	profile.Matching(trace).RequireShare(t, 0.97, `^luajit;_start;.*;lua_cpcall;.*;lua_pcall;([^;]+;)?0x[0-9a-f]+(;|$)`)
}

func TestUnreadRuntimeIsNamed(t *testing.T) {
	_, summary := testkit.Record(t, "-F", "997", "--", testkit.Need(t, "luajit"), "-e", "while os.clock() < 0.3 do end")
	if !regexp.MustCompile(`\d\d% of the samples are in LuaJIT, whose functions are not shown`).MatchString(summary) {
		t.Errorf("the summary does not name the runtime:\n%s", summary)
	}
}

// Erlang writes its maps to /tmp, so it gets one of its own.
func TestErlang(t *testing.T) {
	modules := t.TempDir()
	testkit.Run(t, testkit.Need(t, "erlc"), "-o", modules, "testdata/chain.erl")
	record := func(flags string) (testkit.Folded, string) {
		run := `cd "$0" && mount -t tmpfs none /tmp && exec erl +S 1 +sbwt none +sbwtdcpu none +sbwtdio none ` + flags + ` -noshell -s chain main`
		return testkit.Record(t, "-F", "997", "--", "unshare", "-pfm", "--mount-proc", "sh", "-c", run, modules)
	}
	profile, summary := record("+JPperf true")
	t.Log(summary)
	profile = profile.Matching(`chain:(count|spin)/`)
	profile.RequireComplete(t, 0.97)
	const chain = `^beam.smp;init:do_boot/3;init:start_em/1;chain:main/0;chain:outer/\d;chain:middle/\d;`
	profile.Matching(`chain:count/2$`).RequireShare(t, 0.97, chain)
	profile.Matching(`(?i)md5`).RequireShare(t, 0.97, chain+`chain:spin/1;`)
	if _, plain := record(""); strings.Contains(summary, "+JPperf") || !strings.Contains(plain, "+JPperf true") {
		t.Errorf("the flag should be named only where it is missing:\n%s\n%s", summary, plain)
	}
}
