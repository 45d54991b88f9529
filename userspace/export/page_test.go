package export

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit/browser"
	"github.com/stackweave/stackweave/userspace/stack"
)

// pageTests holds the tests that share a browser. The file that has one adds it.
var pageTests = map[string]func(page){}

func TestPage(t *testing.T) {
	browser.Each(t, func(t *testing.T, b *browser.Browser) {
		t.Parallel() // a browser spends much of a test waiting for its next frame
		for _, name := range slices.Sorted(maps.Keys(pageTests)) {
			b.Run(t, name, func(t *testing.T, tab *browser.Tab) { pageTests[name](page{tab, t}) })
		}
	})
}

type page struct {
	*browser.Tab
	t *testing.T
}

func (p page) open(profile *stack.Profile, options Options) {
	path := filepath.Join(p.t.TempDir(), "graph.html")
	check(p.t, os.WriteFile(path, written(p.t, HTML, profile, options), 0o600))
	p.Hover(browser.Point{})
	p.Open("file://" + path)
}

// stacks reads folded lines.
func (p page) stacks(lines ...string) *stack.Profile {
	return read(p.t, []byte(strings.Join(lines, "\n")))
}

const rowHeight = 19

// at returns the point that lies some share of the way along a row of the graph.
func (p page) at(share float64, row int) browser.Point {
	corner, size := p.Box("canvas")
	return browser.Point{X: corner.X + share*size.X, Y: corner.Y + rowHeight*(float64(row)+0.5)}
}

// colour returns the red, green and blue near the top of a box, where there are no letters.
func (p page) colour(share float64, row int) (r, g, b int) {
	p.Scan(fmt.Sprintf(`$('canvas').getContext('2d').getImageData($('canvas').width * %v, %d, 1, 1).data`, share, rowHeight*row+1), &r, &g, &b)
	return r, g, b
}

// highlighted counts the pixels along the top of a row that have the colour of a match's outline or tick.
func (p page) highlighted(row int) (pixels int) {
	p.Scan(fmt.Sprintf(`[$('canvas').getContext('2d').getImageData(0, %d, $('canvas').width, 1).data
		.filter((red, i, all) => i %% 4 === 0 && red > all[i + 1] + 120 && all[i + 2] > all[i + 1] + 90).length]`, rowHeight*row+1), &pixels)
	return pixels
}

func (p page) status(want string) { p.t.Helper(); p.Expect(".sw-status", want) }
func (p page) table(want string)  { p.t.Helper(); p.Expect(".sw-top tbody", want) }
func (p page) search(text string) { p.t.Helper(); p.Fill(".sw-search", text) }

func (p page) focused(selector string) {
	p.t.Helper()
	p.Until(fmt.Sprintf("document.activeElement.matches(%q)", selector))
}
