package flamegraph

import (
	"bytes"
	"embed"
	"fmt"
	"html"
	"io"

	"github.com/stackweave/stackweave/userspace/stack"
)

//go:embed *.js
var scripts embed.FS

// Style is the component's CSS.
//
//go:embed flamegraph.css
var Style string

// Script returns the component's JavaScript. It defines one global, Flamegraph, which mount.js describes.
func Script() string {
	return "const Flamegraph = (() => {\n'use strict';\n" + join(
		"profile", "labels", "timeline", "measure", "tree", "regex", "search", "view", "layout", // what is shown
		"dom", "theme", "text", "canvas", "top", "lines", "strips", "waits", "toolbar", "keys", "mount", // and how
	) + "return Flamegraph;\n})();\n"
}

func join(names ...string) string {
	texts := make([][]byte, len(names))
	for i, name := range names {
		texts[i], _ = scripts.ReadFile(name + ".js") // no page would work without it
	}
	return string(bytes.Join(texts, nil))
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
	if err := writeData(w, p, options, true); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "</script>\n<script>\n%s%s</script>\n</body>\n</html>\n", Script(), join("page"))
	return err
}
