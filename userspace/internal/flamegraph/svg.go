package flamegraph

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"html"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/printable"
	"github.com/stackweave/stackweave/userspace/internal/stacktable"
	"github.com/stackweave/stackweave/userspace/stack"
)

// Sizes in the picture, in pixels.
const (
	pictureWidth = 1200
	margin       = 10
	rowHeight    = 17
	letterWidth  = 6.7
	narrowest    = 0.2
)

// maxRows bounds the picture's height, and so the recursion that draws it.
const maxRows = 10_000

// box is the rows that share their frames down to some depth.
type box struct {
	rows        []stacktable.Row
	value, base int64
}

func (b *box) weight() float64 { return float64(b.value) + float64(b.base) }

type picture struct {
	*stacktable.Table
	body       bytes.Buffer
	all        box
	top, depth int
}

// WriteSVG writes one event as a picture with no script. A box's tooltip has its full name and value.
func WriteSVG(w io.Writer, p *stack.Profile, options Options) error {
	t, err := stacktable.New(p, stacktable.Options{Event: options.Event, Base: options.Base})
	if err != nil {
		return err
	}
	g := &picture{Table: t}
	g.all = g.sum(t.Rows)
	g.caption(options.title(), ` font-size="15" font-weight="bold"`)
	g.caption(printable.String(t.Types[0].Event)+": "+g.describe(g.all), "")
	if t.Difference {
		g.caption("Red grew and blue shrank. A box is as wide as its two values together.", "")
	}
	if slices.ContainsFunc(t.Rows, func(row stacktable.Row) bool { return len(row.Frames) >= maxRows }) {
		g.caption(fmt.Sprintf("The deepest stacks go on below the last of these %d rows.", maxRows), "")
	}
	for _, note := range p.Notes {
		g.caption(printable.String(note), "")
	}
	g.top += margin
	g.draw(g.all, stacktable.Frame{Name: "all", Kind: stacktable.Process}, 0, margin)
	// With no title of the picture's own, a browser looks through all boxes for one at each box's title.
	_, err = fmt.Fprintf(w, `<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="monospace" font-size="11" fill="#1c2128">
<title>%s</title>
<style>g text { pointer-events: none } g:hover rect { stroke: #1c2128 }</style>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, pictureWidth, g.top+g.depth*rowHeight+margin, html.EscapeString(options.title()), g.body.Bytes())
	return err
}

func (g *picture) caption(text, attributes string) {
	g.top += rowHeight + 3
	fmt.Fprintf(&g.body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", margin, g.top, attributes, html.EscapeString(text))
}

func (g *picture) sum(rows []stacktable.Row) box {
	b := box{rows: rows}
	for _, row := range rows {
		b.value += max(row.Values[0], 0)
		if g.Difference {
			b.base += max(row.Values[1], 0)
		}
	}
	return b
}

func (g *picture) describe(b box) string {
	unit := g.Types[0].Unit
	if g.Difference {
		return stacktable.Quantity(b.value, unit) + ", was " + stacktable.Amount(b.base, unit)
	}
	return fmt.Sprintf("%s, %.2f%%", stacktable.Quantity(b.value, unit), stacktable.Percent(b.value, g.all.value))
}

// draw draws a box and those below it, and returns its width.
func (g *picture) draw(b box, frame stacktable.Frame, depth int, x float64) float64 {
	width := (pictureWidth - 2*margin) * b.weight() / max(g.all.weight(), 1)
	if width < narrowest || depth == maxRows {
		return width
	}
	g.depth = max(g.depth, depth+1)
	y := g.top + depth*rowHeight
	fmt.Fprintf(&g.body, `<g><title>%s</title><rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`,
		html.EscapeString(frame.Name+" ("+g.describe(b)+")"), x, y, width-min(1, width/4), rowHeight-1, g.colour(b, frame))
	if text := label(frame.Name, int((width-6)/letterWidth)); text != "" {
		fmt.Fprintf(&g.body, `<text x="%.1f" y="%d">%s</text>`, x+3, y+12, html.EscapeString(text))
	}
	g.body.WriteString("</g>\n")
	for _, child := range g.children(b, depth) {
		x += g.draw(child, g.Frames[child.rows[0].Frames[depth]], depth+1, x)
	}
	return width
}

// children splits a box by the frame at a depth, heaviest first.
func (g *picture) children(b box, depth int) (children []box) {
	rows := b.rows
	if len(rows[0].Frames) == depth { // the stack that ends here sorts first
		rows = rows[1:]
	}
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && rows[n].Frames[depth] == rows[0].Frames[depth] {
			n++
		}
		children, rows = append(children, g.sum(rows[:n])), rows[n:]
	}
	slices.SortStableFunc(children, func(a, b box) int { return cmp.Compare(b.weight(), a.weight()) })
	return children
}

func (g *picture) colour(b box, frame stacktable.Frame) string {
	if g.Difference {
		change, hue := float64(b.value-b.base)/b.weight(), 4.0
		if change < 0 {
			change, hue = -change, 214
		}
		return rgb(hue, 0.85*math.Sqrt(change), 0.88-0.2*change)
	}
	k, shade := kinds[frame.Kind], float64(crc32.ChecksumIEEE([]byte(frame.Name))%8)
	return rgb(float64(k.Hue)+shade, float64(k.Saturation)/100, 0.68+shade/70)
}

// rgb converts from hue, saturation and lightness, which many programs that show SVG don't read.
func rgb(hue, saturation, lightness float64) string {
	var text strings.Builder
	text.WriteByte('#')
	for _, offset := range [...]float64{0, 8, 4} {
		k := math.Mod(offset+hue/30, 12)
		channel := lightness - saturation*min(lightness, 1-lightness)*max(-1, min(k-3, 9-k, 1))
		fmt.Fprintf(&text, "%02x", int(math.Round(255*channel)))
	}
	return text.String()
}
