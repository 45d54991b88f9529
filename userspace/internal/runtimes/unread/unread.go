// Package unread knows the runtimes whose functions are not read, so that a profile can say so and name what helps.
package unread

import "github.com/stackweave/stackweave/userspace/internal/runtimes"

// Runtime stands for them all. It comes last in the list, so that it is not heeded for a file that another has taken.
var Runtime = runtimes.Runtime{Name: "unread", Recognise: recognise, Slow: true}

// known gives a symbol that each exports.
var known = []struct {
	symbol string
	runtimes.Unread
}{
	{"coreclr_initialize", runtimes.Unread{Runtime: ".NET", Advice: "DOTNET_PerfMapEnabled=1 names them"}},
	{"mono_jit_init", runtimes.Unread{Runtime: "Mono", Advice: "--jitmap names them"}},
	{"lua_gettop", runtimes.Unread{Runtime: "Lua", Advice: "only the interpreter's C frames are"}},
	{"pypy_main_startup", runtimes.Unread{Runtime: "PyPy", Advice: "only its own frames are"}},
}

func recognise(file *runtimes.File) (runtimes.Build, error) {
	for i := range known {
		if _, found := file.ELF.Exports().Find(known[i].symbol); found {
			return nil, &known[i].Unread
		}
	}
	return nil, nil
}
