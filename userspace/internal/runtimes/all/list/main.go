// List writes the C form of package all's list, for the runtimes that have a folder in a directory.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/stackweave/stackweave/userspace/internal/runtimes/all"
)

const banner = "/* Code generated from userspace/internal/runtimes/all; DO NOT EDIT. */\n#pragma once\n\n"

var headers = map[string]string{
	"states_gen.h": `{{range .}}{{if .HasState}}#include "{{.Name}}/state.h"
{{end}}{{end}}
enum runtime {
{{range .}}	RUNTIME_{{.Name}} = {{.Number}},
{{end}}	RUNTIME_COUNT
};

#define RUNTIME_WALKS{{range .}}{{if .HasState}} struct {{.Name}}_walk {{.Name}};{{end}}{{end}}
#define RUNTIME_BUILDS{{range .}}{{if .HasBuild}} struct {{.Name}}_build {{.Name}};{{end}}{{end}}
`,
	"hooks_gen.h": `{{range .}}#include "{{.Name}}/{{.Name}}.h"
{{end}}
INLINE int ask_runtime(struct scratch *s, __u32 runtime, enum hook hook)
{
{{range .}}	if ({{.Guard}}runtime == RUNTIME_{{.Name}})
		return {{.Name}}_hook(s, hook);
{{end}}	return DECLINED;
}

INLINE int ask_runtimes(struct scratch *s, enum hook hook)
{
	int answer = DECLINED;
{{range .}}	if ({{.Guard}}answer == DECLINED)
		answer = {{.Name}}_hook(s, hook);
{{end}}	return answer;
}

INLINE int tell_runtimes(struct scratch *s, enum hook hook)
{
	int answered = 0;
{{range .}}	answered |= {{.Guard}}{{.Name}}_hook(s, hook) != DECLINED;
{{end}}	return answered;
}
`,
}

type half struct {
	Name               string
	Number             int
	HasState, HasBuild bool
	Optional           bool
}

// Guard begins the condition for asking the runtime.
func (h half) Guard() string {
	if !h.Optional {
		return ""
	}
	return "is_loaded(RUNTIME_" + h.Name + ") && "
}

func main() {
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "list:", err)
		os.Exit(1)
	}
}

func write(directory string) error {
	var halves []half
	for number, runtime := range all.List {
		if _, err := os.Stat(filepath.Join(directory, runtime.Name)); err == nil {
			state, err := os.ReadFile(filepath.Join(directory, runtime.Name, "state.h"))
			hasBuild := strings.Contains(string(state), "struct "+runtime.Name+"_build {")
			halves = append(halves, half{runtime.Name, number, err == nil, hasBuild, runtime.Optional})
		}
	}
	for name, body := range headers {
		file, err := os.Create(filepath.Join(directory, name))
		if err != nil {
			return err
		}
		if err := errors.Join(template.Must(template.New(name).Parse(banner+body)).Execute(file, halves), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
