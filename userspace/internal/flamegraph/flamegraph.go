// Package flamegraph draws profiles: as a picture, as a page, and as a component that other pages can mount.
package flamegraph

import (
	"bufio"
	"cmp"
	_ "embed"
	"fmt"
	"html"
	"io"
	"strconv"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

var (
	//go:embed profile.js
	profileScript string
	//go:embed tree.js
	treeScript string
	//go:embed text.js
	textScript string
	//go:embed canvas.js
	canvasScript string
	//go:embed top.js
	topScript string
	//go:embed mount.js
	mountScript string
	//go:embed page.js
	pageScript string
)

// Style is the component's CSS.
//
//go:embed flamegraph.css
var Style string

// Script is the component's JavaScript. It defines one global, Flamegraph, which mount.js describes.
var Script = "const Flamegraph = (() => {\n'use strict';\n" + profileScript + treeScript + textScript + canvasScript +
	topScript + mountScript + "return Flamegraph;\n})();\n"

// Options adjusts a flame graph.
type Options struct {
	Title string
	// Event is the event to show first.
	Event string
	// Base, if set, makes the graph a difference against it.
	Base *stack.Profile
	// Sources holds lines of source for a page, by file and number. Its text must be printable.
	Sources map[string]map[int]string
}

func (o Options) title() string { return printable.String(cmp.Or(o.Title, "Stackweave")) }

// kind is the name and the colour of one kind of frame.
type kind struct {
	Name       string `json:"name"`
	Hue        int    `json:"hue"`
	Saturation int    `json:"saturation"`
}

var kinds = [...]kind{
	stack.Native:       {"native", 36, 88},
	stack.Kernel:       {"kernel", 4, 72},
	stack.Go:           {"Go", 190, 66},
	stack.Haskell:      {"Haskell", 268, 64},
	stack.JIT:          {"JIT", 112, 46},
	stack.Marker:       {"marker", 0, 0},
	stacktable.Process: {"process", 216, 26},
}

// header and the rows that follow it are the FlameData of profile.js.
type header struct {
	Title      string   `json:"title"`
	Start      int64    `json:"start"`
	Duration   int64    `json:"duration"`
	Notes      []string `json:"notes"`
	Events     []event  `json:"events"`
	Event      int      `json:"event"`
	Difference bool     `json:"difference"`
	Kinds      []kind   `json:"kinds"`
	Strings    []string `json:"strings"`
	Frames     []int    `json:"frames"`

	Sources map[string]map[int]string `json:"sources,omitempty"`
}

type event struct {
	Name   string `json:"name"`
	Unit   string `json:"unit"`
	Period int64  `json:"period"`
}

func newHeader(p *stack.Profile, t *stacktable.Table, options Options) *header {
	h := &header{
		Title: options.title(), Duration: int64(p.Duration), Event: stacktable.Column(p, options.Event),
		Difference: t.Difference, Kinds: kinds[:], Notes: []string{}, Events: []event{}, Strings: []string{}, Frames: []int{},
	}
	h.Sources = options.Sources
	if !p.Start.IsZero() {
		h.Start = p.Start.UnixMilli()
	}
	for _, note := range p.Notes {
		h.Notes = append(h.Notes, printable.String(note))
	}
	for _, t := range t.Types {
		h.Events = append(h.Events, event{printable.String(t.Event), printable.String(t.Unit), int64(t.Period)})
	}
	indexes := map[string]int{}
	for _, f := range t.Frames {
		for _, text := range [...]string{f.Name, f.Object, f.Package, f.File} {
			index, known := indexes[text]
			if !known {
				index = len(h.Strings)
				indexes[text], h.Strings = index, append(h.Strings, text)
			}
			h.Frames = append(h.Frames, index)
		}
		h.Frames = append(h.Frames, f.Line, int(f.Kind), ownLength(f.Name))
	}
	return h
}

// WriteData writes the JSON that Flamegraph.mount takes. It has no "<", so it may stand in a script element.
func WriteData(w io.Writer, p *stack.Profile, options Options) error {
	t, err := stacktable.New(p, stacktable.Options{Base: options.Base, ByLine: true})
	if err != nil {
		return err
	}
	text, err := printable.Marshal(newHeader(p, t, options))
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	text = append(text[:len(text)-1], `,"rows":[`...)
	var previous []int32
	for _, row := range t.Rows {
		text = appendRow(text, row, previous)
		if _, err := out.Write(text); err != nil {
			return err
		}
		text, previous = append(text[:0], ','), row.Frames
	}
	if len(t.Rows) == 0 {
		_, _ = out.Write(text)
	}
	_, _ = out.WriteString("]}")
	return out.Flush()
}

// appendRow leaves out the frames that a row shares with the one before it.
func appendRow(text []byte, row stacktable.Row, previous []int32) []byte {
	shared := 0
	for shared < min(len(previous), len(row.Frames)) && previous[shared] == row.Frames[shared] {
		shared++
	}
	text = strconv.AppendInt(text, int64(shared), 10)
	text = strconv.AppendInt(append(text, ','), int64(len(row.Frames)-shared), 10)
	for _, id := range row.Frames[shared:] {
		text = strconv.AppendInt(append(text, ','), int64(id), 10)
	}
	for _, value := range row.Values {
		text = strconv.AppendInt(append(text, ','), max(value, 0), 10)
	}
	return text
}

const pageStart = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>%s</title>
<style>
%s</style>
</head>
<body class="sw-page">
<noscript>This flame graph needs JavaScript. For a plain picture, write a .svg file.</noscript>
<main id="graph"></main>
<script id="data" type="application/json">`

// WritePage writes a page that needs no other file.
func WritePage(w io.Writer, p *stack.Profile, options Options) error {
	if _, err := fmt.Fprintf(w, pageStart, html.EscapeString(options.title()), Style); err != nil {
		return err
	}
	if err := WriteData(w, p, options); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "</script>\n<script>\n%s%s</script>\n</body>\n</html>\n", Script, pageScript)
	return err
}
