package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/stack"
)

func addHaskellFlags(cmd *cobra.Command, options *collector.HaskellOptions) {
	flags := cmd.Flags()
	flags.Func("haskell", "show a Haskell profiling build by `KIND` of stack: ccs (cost centres, the default) or stg", func(kind string) error {
		if options.STG = kind == "stg"; !options.STG && kind != "ccs" {
			return errors.New("want stg or ccs")
		}
		return nil
	})
	flags.BoolVar(&options.Plumbing, "haskell-plumbing", false, "keep update frames and the Haskell runtime's other frames")
}

// placeOnly matches the name of a procedure that is known by its module or its file.
var placeOnly = regexp.MustCompile(`\+0x[0-9a-f]+$`)

// haskellHint says in one line how to get names, if much of the profile is Haskell that has none.
// Versions has GHC's version for each file that holds its runtime.
func haskellHint(profile *stack.Profile, versions map[string]string) string {
	const leastOfAll, leastOfHaskell = 0.02, 0.2
	for column := range profile.Types {
		var all, haskell, unnamed float64
		var heaviest stack.Sample
		for _, sample := range profile.Samples {
			value := float64(sample.Values[column])
			all += value
			leaf := innermostHaskell(sample)
			if leaf == nil {
				continue
			}
			if haskell += value; leaf.Object != nil && placeOnly.MatchString(leaf.Name(0)) {
				if unnamed += value; heaviest.Values == nil || sample.Values[column] > heaviest.Values[column] {
					heaviest = sample
				}
			}
		}
		if unnamed > 0 && unnamed >= leastOfAll*all && unnamed >= leastOfHaskell*haskell {
			return fmt.Sprintf("%.0f%% of the Haskell samples have no function's name: %s", 100*unnamed/haskell, namingAdvice(profile, heaviest, versions))
		}
	}
	return ""
}

func innermostHaskell(sample stack.Sample) *stack.Location {
	if i := slices.IndexFunc(sample.Stack, func(l *stack.Location) bool { return l.Kind == stack.Haskell }); i >= 0 {
		return sample.Stack[i]
	}
	return nil
}

// namingAdvice is for the program of a sample whose innermost Haskell has no name.
func namingAdvice(profile *stack.Profile, sample stack.Sample, versions map[string]string) string {
	var version string
	for _, location := range sample.Stack {
		if location.Object != nil {
			version = cmp.Or(version, versions[location.Object.Path])
		}
	}
	flag, note := "-finfo-table-map", "GHC "+cmp.Or(version, "9.2 on")
	var release [2]int
	if n, _ := fmt.Sscanf(version, "%d.%d", &release[0], &release[1]); n == len(release) && slices.Compare(release[:], []int{9, 2}) < 0 {
		flag, note = "-g", note+", unstripped"
	}
	unnamed := innermostHaskell(sample)
	if !hasHaskellLines(profile, unnamed.Object.Path) {
		return fmt.Sprintf(`build with %[1]s (%[2]s): in cabal.project, "ghc-options: %[1]s" under "package *"; `+
			`in stack.yaml, "$everything: %[1]s" under "ghc-options:"`, flag, note)
	}
	advice := fmt.Sprintf(`they are likely in libraries built without %s; "package *" in cabal.project and "$everything" in stack.yaml reach all but GHC's own`, flag)
	if len(unnamed.Lines) == 0 {
		advice += ", which keep their exported names if the program is not stripped"
	}
	return advice
}

func hasHaskellLines(profile *stack.Profile, path string) bool {
	return slices.ContainsFunc(profile.Samples, func(sample stack.Sample) bool {
		return slices.ContainsFunc(sample.Stack, func(l *stack.Location) bool {
			return l.Kind == stack.Haskell && len(l.Lines) > 0 && l.Lines[0].Line != 0 && l.Object != nil && l.Object.Path == path
		})
	})
}
