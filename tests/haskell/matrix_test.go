//go:build matrix

package haskell_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// useGHC makes "ghc" the compiler of another suite of Debian, and has its programs load that suite's libraries.
func useGHC(t *testing.T, suite string) {
	t.Helper()
	testkit.NeedRoot(t)
	home := filepath.Join(testkit.Cache(t), "suites", suite)
	if _, err := os.Stat(filepath.Join(home, "unpacked")); err != nil {
		testkit.Skip(t, "%s is missing: run MATRIX=ghc tools/setup matrix", home)
	}
	system := filepath.Join(home, "root/usr/lib/x86_64-linux-gnu")
	haskell, _ := filepath.Glob(filepath.Join(home, "root/usr/lib/ghc/lib/x86_64-linux-ghc-*"))
	tool, err := filepath.Abs("../../tools/other-suite")
	if err != nil {
		t.Fatal(err)
	}
	link := fmt.Sprintf("-optl-Wl,--dynamic-linker=%s/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,%s", system, strings.Join(append(haskell, system), ":"))
	directory, outer := t.TempDir(), builds
	script := fmt.Sprintf("#!/bin/sh\nexec '%s' run %s ghc '%s' \"$@\"\n", tool, suite, link)
	if err := os.WriteFile(filepath.Join(directory, "ghc"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", directory+":"+os.Getenv("PATH"))
	// Newer runtimes spend more on starting and waking workers, in frames that have no names here.
	share := ownWork
	builds, ownWork = filepath.Join(outer, suite), 0.85
	t.Cleanup(func() { builds, ownWork = outer, share })
}

// TestMatrixGHC repeats with newer compilers what "make test" runs with Debian 12's, and adds what only they can build.
func TestMatrixGHC(t *testing.T) {
	for _, release := range []struct{ name, suite string }{{"9.0", ""}, {"9.6", "trixie"}, {"9.10", "sid"}} {
		t.Run(release.name, func(t *testing.T) {
			if release.suite != "" {
				useGHC(t, release.suite)
				t.Run("InternalSymbols", testInternalSymbols)
				t.Run("InfoTableMap", testInfoTableMap)
				t.Run("ChainsWithMoreNames", testChainsWithMoreNames)
			}
			t.Run("UnexportedFunction", TestUnexportedFunctionGetsNoOtherName)
			t.Run("Thunk", TestThunkIsNamedByItsAllocator)
			t.Run("StrippedProcedure", TestOneFrameForAStrippedProcedure)
			t.Run("DebugBuild", TestNamesOfADebugBuild)
			t.Run("Allocations", TestAllocations)
			t.Run("StrippedAllocations", TestAllocationsOfAStrippedProgram)
			t.Run("KnownChains", TestKnownChains)
			t.Run("UnderGMP", TestUnderGMP)
			t.Run("SafeCalls", TestEnteringAndLeavingSafeCalls)
			t.Run("SeveralChunks", TestWholeOverSeveralChunks)
			t.Run("DeeperStack", TestDeeperStackKeepsBothEnds)
			t.Run("Plumbing", TestPlumbingIsShownOnRequest)
			t.Run("STGStack", TestSTGStackOfAProfilingBuild)
			t.Run("Collection", TestCollectionStandsApart)
			t.Run("Garbage", TestGarbageIsMarked)
			t.Run("FirstSamples", TestFirstSamples)
			t.Run("SourceLines", TestSourceLinesInPprof)
			t.Run("Interpreted", TestInterpretedCode)
			t.Run("Deadlock", TestDeadlock)
			t.Run("DeadlockAsText", TestDeadlockAsText)
			t.Run("DumpOfRunningCode", TestDumpOfRunningCode)
			t.Run("DumpDuringCollection", TestDumpDuringCollection)
			t.Run("Server", TestServer)
			for _, way := range []string{"plain", "threaded", "dynamic", "prof", "debug"} {
				t.Run("Labels/"+way, func(t *testing.T) { testThreadLabels(t, way) })
				t.Run("Parked/"+way, func(t *testing.T) { testParked(t, way) })
			}
			for _, collector := range []string{"-N2", "-c", "-xn", "-G3"} {
				t.Run("Parked/"+collector, func(t *testing.T) { testParked(t, "threaded", "+RTS", collector) })
			}
		})
	}
}

func testInternalSymbols(t *testing.T) {
	program := grove(t, "-fexpose-internal-symbols")
	work, summary := recordGrove(t, program, "harvest")
	work.RequireShare(t, 0.9, `;Grove\.\$wharvest;Grove\.\$wthresh;Grove\.\$wwinnow`+leaf)
	requireNoHint(t, summary)
	work, _ = recordGrove(t, program, "prune")
	work.RequireShare(t, 0.9, `;Grove\.\$wprune~`+leaf)
}

func testInfoTableMap(t *testing.T) {
	program := stripped(t, grove(t, "-finfo-table-map"))
	requireSourceNames(t, program)
	requireSourceNames(t, stripped(t, grove(t, "-finfo-table-map", "-dynamic", "-fPIE", "-pie")))
	requireSourceNames(t, stripped(t, grove(t, "-finfo-table-map", "-fdistinct-constructor-tables", "-split-sections", "-threaded")))

	testkit.NeedRoot(t)
	pid := fmt.Sprint(testkit.Start(t, program, "harvest", "300000").Process.Pid)
	testkit.Eventually(t, "dump shows winnow and its line", func() bool {
		text := dumpText(t, "-p", pid)
		return strings.Contains(text, "Grove.winnow") && strings.Contains(text, "Grove.hs:12")
	})
}

func testChainsWithMoreNames(t *testing.T) {
	for _, way := range []string{"exposed", "ipe"} {
		for mode, want := range map[string]string{
			"exposed":   chain("exposed", "unexported") + burns,
			"stm":       chain("transaction") + burns,
			"exception": chain("guarded") + `(;chains` + address + `)*` + chain("handler") + burns,
		} {
			all := recordBothWalkers(t, "--", chains(t, way), mode, "500")
			all.RequireComplete(t, 0.99)
			all.Without(collects).Without(bystanders).RequireShare(t, 0.9, want)
		}
	}
}
