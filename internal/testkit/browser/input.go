package browser

import "strings"

// The keys that are not characters, as WebDriver numbers them. Shift and Control are held for the key that follows.
const (
	Backspace = "\ue003"
	TabKey    = "\ue004"
	Enter     = "\ue006"
	Shift     = "\ue008"
	Control   = "\ue009"
	Escape    = "\ue00c"
	End       = "\ue010"
	Home      = "\ue011"
	Left      = "\ue012"
	Up        = "\ue013"
	Right     = "\ue014"
	Down      = "\ue015"
)

// Point is a place in the page, in pixels.
type Point struct{ X, Y float64 }

// Box returns the top left corner and the size of the element that a selector finds, once it is there.
func (p *Tab) Box(selector string) (corner, size Point) {
	p.t.Helper()
	p.Until("$(" + literal(selector) + ")?.checkVisibility()")
	p.Scan("(e => { e.scrollIntoView({block: 'nearest'}); const r = e.getBoundingClientRect(); return [r.left, r.top, r.width, r.height] })($("+
		literal(selector)+"))", &corner.X, &corner.Y, &size.X, &size.Y)
	return corner, size
}

// Keys types into whatever has the focus.
func (p *Tab) Keys(keys ...string) {
	p.t.Helper()
	var actions, held []object
	for _, key := range strings.Split(strings.Join(keys, ""), "") {
		actions, held = append(actions, object{"type": "keyDown", "value": key}), append([]object{{"type": "keyUp", "value": key}}, held...)
		if key != Shift && key != Control {
			actions, held = append(actions, held...), nil
		}
	}
	p.perform(object{"type": "key", "id": "keys", "actions": actions})
}

// Fill replaces the text of a field. It types only the last character, which must be ASCII, since keys are slow.
func (p *Tab) Fill(selector, text string) {
	p.t.Helper()
	last := len(text) - 1
	p.Value("(e => { e.focus(); e.value = " + literal(text[:last]) + " })($(" + literal(selector) + "))")
	p.Keys(text[last:])
}

// Choose picks the option of a list that has a value.
func (p *Tab) Choose(selector, value string) {
	p.t.Helper()
	p.Until("[...$(" + literal(selector) + ").options].some(option => option.value === " + literal(value) + ")")
	p.Value("(e => { e.value = " + literal(value) + "; e.dispatchEvent(new Event('change')) })($(" + literal(selector) + "))")
}

// Click clicks the middle of the element that a selector finds.
func (p *Tab) Click(selector string) {
	p.t.Helper()
	corner, size := p.Box(selector)
	p.ClickAt(Point{corner.X + size.X/2, corner.Y + size.Y/2})
}

var (
	press   = object{"type": "pointerDown", "button": 0}
	release = object{"type": "pointerUp", "button": 0}
)

func move(to Point) object {
	return object{"type": "pointerMove", "x": int(to.X + 0.5), "y": int(to.Y + 0.5)}
}

// Hover moves the mouse.
func (p *Tab) Hover(at Point) { p.t.Helper(); p.point("mouse", move(at)) }

// ClickAt clicks once, which never counts as the second of a double click.
func (p *Tab) ClickAt(at Point) { p.t.Helper(); p.point("mouse", move(at), press, release) }

// DoubleClick clicks twice at once.
func (p *Tab) DoubleClick(at Point) {
	p.t.Helper()
	p.point("mouse", move(at), press, release, press, release)
}

// Drag moves the mouse with its button down.
func (p *Tab) Drag(from, to Point) {
	p.t.Helper()
	p.point("mouse", move(from), press, move(to), release)
}

// Tap touches the screen.
func (p *Tab) Tap(at Point) { p.t.Helper(); p.point("touch", move(at), press, release) }

func (p *Tab) point(device string, actions ...object) {
	p.t.Helper()
	p.perform(object{"type": "pointer", "id": device, "parameters": object{"pointerType": device}, "actions": actions})
	p.call("input.releaseActions", object{"context": p.browser.tab}, nil) // forgets the count of clicks
}

func (p *Tab) perform(source object) {
	p.t.Helper()
	p.call("input.performActions", object{"context": p.browser.tab, "actions": []object{source}}, nil)
}
