package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

func init() {
	benchmarks["walk-ruby"] = func(s *session) { s.compareScript("Ruby", s.rubyChain(30)) }
}

// rubyChain is pythonChain for Debian's Ruby, unless $RUBY names another.
func (s *session) rubyChain(depth int) string {
	var source strings.Builder
	for i := 1; i < depth-1; i++ {
		fmt.Fprintf(&source, "def handle_request_%d(a, b = 0) = handle_request_%d(a + 1) + b\n", i, i+1)
	}
	fmt.Fprintf(&source, "def handle_request_%d(a) = (a = a %% 1000 + 1 while a)\n$stdin.read\nhandle_request_1(1)\n", depth-1)
	check(os.WriteFile(s.path("chain.rb"), []byte(source.String()), 0o600))
	return cmp.Or(os.Getenv("RUBY"), "/usr/bin/ruby") + " " + s.path("chain.rb")
}
