package export

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"

	"github.com/stackweave/stackweave/internal/testkit/browser"
)

func init() {
	maps.Copy(pageTests, map[string]func(page){"search": testSearch, "expressions": testExpressions, "matches": testMatches})
}

func testSearch(p page) {
	p.open(p.stacks("1;main;xmalloc;malloc 40", "1;main;kmalloc_[k] 20", "1;main;malloc_trim 10", "1;main;operator* 8", "1;main;libc.so+0x10 7",
		"1;main;"+strings.Repeat("a_long_name_", 20)+" 6", "1;main;start 4", "1;[GC] 3", "1;[99] 2"), Options{})
	// A stack with two matches counts once.
	for text, want := range map[string]string{
		"MALLOC": "Matched 70.0% · 70 samples", " malloc ": "Matched 70.0%", "so+0x": "Matched 7.0%", "operator*": "Matched 8.0%",
		"*malloc": "Matched 60.0% · 60 samples · as a wildcard", "sta*": "Matched 4.0%", "all*tr": "Matched 10.0%",
		`(\w+_?)+alloc$`: "Matched 40.0% · 40 samples · as a regular expression", "[a-z]": "Matched 98.0%", "^start$|trim": "Matched 14.0%",
		"[GC]": "Matched 3.0%", "[elided]": "No match", "free": "No match",
		"(malloc": "a ( has no )", "[z-a]x": "[z-a] is not a set", "+x": "+ has nothing to repeat", `(a)\1`: `\1 is not supported`,
		"(a{999}){999}": "repeats too much", "a{0}{999999999999}": "repeats too much", "^stax{0}rt": "Matched 4.0%",
	} {
		p.search(text)
		p.Expect(".sw-matched", want)
	}
}

// The page has a matcher of its own, which must agree with Go's: the agent's downloads use that one.
func testExpressions(p page) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var piece func(depth int) string
	piece = func(depth int) (text string) {
		for range 1 + random.IntN(3) {
			atom := pick("a", "B", "_", ":", ".", `\w`, `\W`, `\d`, "[ab]", "[^a]", `[]1]`, `\x61`)
			if depth > 0 && random.IntN(3) == 0 {
				atom = pick("(", "(?:") + piece(depth-1) + pick("", "|", "|"+piece(depth-1)) + ")"
			}
			text += pick("", "", "", "", "", "^", `\b`, `\B`) + atom + pick("", "", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "+?") + pick("", "", "", "", "$")
		}
		return text
	}
	names := make([]string, 60)
	for i := range names {
		for range 1 + random.IntN(7) {
			names[i] += pick("a", "A", "b", "_", ":", "1", "]")
		}
		names[i] = fmt.Sprintf("-;%s %d", names[i], 1+i)
	}
	expressions, want := make([]string, 150), make([]string, 150)
	for i := range expressions {
		expressions[i], want[i] = "(?:"+piece(2)+")", "No match"
		expression, sum := regexp.MustCompile("(?i)"+expressions[i]), 0
		for value, line := range names {
			if expression.MatchString("-") || expression.MatchString(strings.Fields(line[2:])[0]) {
				sum += 1 + value
			}
		}
		if sum > 0 {
			want[i] = fmt.Sprint(sum)
		}
	}
	p.open(p.stacks(names...), Options{})
	p.Keys("t")
	list, _ := json.Marshal(expressions)
	// Browsers limit how often the address may change.
	got := p.Value(`(history.replaceState = () => {}, ` + string(list) + `).map((text) => {
		Object.assign($('.sw-search'), {value: text}).dispatchEvent(new Event('input'));
		return $('.sw-matched').value.replace(/.*· ([\d,]+) sample.*/, '$1').replace(',', '');
	}).join('\n')`)
	for i, found := range strings.Split(got, "\n") {
		if found != want[i] {
			p.t.Errorf("%s finds %s, want %s", expressions[i], found, want[i])
		}
	}
}

// Each needle is a hundredth of a pixel wide.
func testMatches(p page) {
	p.open(p.stacks("app;main;work 60000", "app;main;rest 40000", "app;main;work;a;needle 2", "app;main;rest;b;c;needle 1"), Options{})
	if pixels := p.highlighted(4); pixels != 0 {
		p.t.Errorf("%d pixels are highlighted before any search", pixels)
	}
	p.search("needle")
	if pixels := p.highlighted(4); pixels < 6 {
		p.t.Errorf("%d pixels show the two matches", pixels)
	}
	p.Screenshot("matches")
	p.Keys(browser.Enter)
	p.Expect(".sw-position", "1 of 2")
	p.status("needle 2 samples")
	p.Keys(browser.Down, "n")
	p.status("needle 1 sample")
	p.Expect(".sw-scope", "within b")
	p.Click(".sw-previous")
	p.Expect(".sw-position", "1 of 2")
	p.Go(-1)
	p.status("all 100,003 samples")
}
