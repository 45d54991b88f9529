package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"slices"
	"sort"
	"strings"

	"github.com/stackweave/stackweave/internal/cursor"
)

const (
	attrMIPSLinkageName dwarf.Attr = 0x2007
	maxQualifiers                  = 16
	maxQualifiedSize               = 4 << 10
)

// name is what a function is called, and where it is defined. Its strings may not have been read yet.
type name struct {
	source, linkage *string
	// qualifiers are the scopes around a function of C++ or Rust with no linkage name, innermost first.
	qualifiers []qualifier
	line       int
}

type qualifier struct {
	text        *string
	isNamespace bool
}

// qualifiesNames recognizes the DW_LANG codes of C++ and Rust.
func qualifiesNames(language uint64) bool {
	return slices.Contains([]uint64{0x04, 0x19, 0x1a, 0x21, 0x2a, 0x2b, 0x3a, 0x1c}, language)
}

// nameOf names a function or an inlined call.
func (o *outline) nameOf(e Entry, texts texts) *name {
	if e.Tag() == dwarf.TagInlinedSubroutine {
		origin, ok := e.Value(dwarf.AttrAbstractOrigin).Entry()
		if !ok {
			return &name{}
		}
		e = origin
	}
	key := e.Key()
	found, known := o.names[key]
	if known {
		return found
	}
	found = &name{}
	var source, linkage Value
	var declaration Entry
	for declaration = range e.lineage() {
		found.line = cmp.Or(found.line, int(uint32(declaration.Value(dwarf.AttrDeclLine).Number)))
		source = firstPresent(source, declaration, dwarf.AttrName)
		linkage = firstPresent(firstPresent(linkage, declaration, dwarf.AttrLinkageName), declaration, attrMIPSLinkageName)
	}
	// In those languages a linkage name says it all.
	if found.linkage = texts.later(linkage); !o.qualified || found.linkage == nil {
		found.source = texts.later(source)
	}
	if o.qualified && found.source != nil {
		found.qualifiers = qualifiersOf(declaration, texts)
	}
	if o.names == nil {
		o.names = map[Key]*name{}
	}
	o.names[key] = found
	return found
}

func firstPresent(v Value, e Entry, attribute dwarf.Attr) Value {
	if v.Present() {
		return v
	}
	return e.Value(attribute)
}

func qualifiersOf(declaration Entry, texts texts) (qualifiers []qualifier) {
	for range maxQualifiers {
		parent, ok := declaration.container()
		if !ok {
			break
		}
		var outer Value
		for declaration = range parent.lineage() {
			outer = firstPresent(outer, declaration, dwarf.AttrName)
		}
		qualifiers = append(qualifiers, qualifier{texts.later(outer), parent.Tag() == dwarf.TagNamespace})
	}
	return qualifiers
}

// qualified puts the names of the scopes before the function's own, spelled as the demangler would.
func (n *name) qualified() string {
	own := textOf(n.source)
	if own == "" {
		return own
	}
	for _, scope := range n.qualifiers {
		switch text := textOf(scope.text); {
		case len(own) > maxQualifiedSize:
		case text != "" && !strings.HasPrefix(text, "<lambda"):
			own = text[:min(len(text), maxQualifiedSize)] + "::" + own
		case scope.isNamespace:
			own = "(anonymous namespace)::" + own
		case text != "" || strings.HasPrefix(own, "operator()"):
			own = "{lambda}::" + own
		default:
			own = "{unnamed type}::" + own
		}
	}
	return own
}

// container is a namespace, type or function that has a function inside it.
type container struct {
	start, end uint32
	parent     int32
}

// container returns the nearest container around a function, or around another container.
func (e Entry) container() (Entry, bool) {
	u := e.unit
	if u.containers == nil {
		u.containers = u.readContainers()
		u.file.hold(12 * len(u.containers))
	}
	i := int32(sort.Search(len(u.containers), func(i int) bool { return uint64(u.containers[i].start) >= e.offset })) - 1
	for i >= 0 && uint64(u.containers[i].end) <= e.offset {
		i = u.containers[i].parent
	}
	if i < 0 {
		return Entry{}, false
	}
	return u.entryAt(uint64(u.containers[i].start))
}

func (u *unit) readContainers() []container {
	var containers []container
	// open holds, for each level, the container that it began or -1.
	var open []int32
	nearest, lastFunction := int32(-1), 0
	c := cursor.Cursor{Data: u.contents()}
	for c.Skip(u.root.offset); c.More() && len(open) < maxDepth && len(containers) < maxRanges; {
		offset := c.Position
		shape := u.shapeAt(&c)
		if shape == nil {
			if len(open) == 0 {
				break
			}
			if ended := open[len(open)-1]; ended >= 0 {
				containers[ended].end, nearest = uint32(c.Position), containers[ended].parent
				if lastFunction <= int(containers[ended].start) {
					containers = containers[:ended]
				}
			}
			open = open[:len(open)-1]
			continue
		}
		u.skipAttributes(&c, shape)
		if shape.tag == dwarf.TagSubprogram {
			lastFunction = offset
		}
		if shape.hasChildren && isContainer(shape.tag) {
			containers = append(containers, container{start: uint32(offset), parent: nearest})
			nearest = int32(len(containers) - 1)
			open = append(open, nearest)
		} else if shape.hasChildren {
			open = append(open, -1)
		}
	}
	return append(make([]container, 0, len(containers)), containers...)
}

func isContainer(tag dwarf.Tag) bool {
	switch tag {
	case dwarf.TagNamespace, dwarf.TagClassType, dwarf.TagStructType, dwarf.TagUnionType, dwarf.TagEnumerationType, dwarf.TagSubprogram:
		return true
	}
	return false
}
