package variables

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/debuginfo"
)

// The DW_LANG codes of the languages that need care.
const (
	languageGo   = 0x16
	languageRust = 0x1c
)

// unit is what holds for all entries of a compilation unit.
type unit struct {
	root     debuginfo.Entry
	language uint64
	byGCC    bool
	// prefixes holds the scopes around each type, such as "shop::". It is nil until it is needed.
	prefixes map[debuginfo.Key]string
}

func (m *Module) unitOf(e debuginfo.Entry) *unit {
	root := e.Root()
	u := m.units[root.Key()]
	if u == nil {
		u = &unit{root: root, language: root.Value(dwarf.AttrLanguage).Number}
		u.byGCC = strings.HasPrefix(root.Value(dwarf.AttrProducer).Text(), "GNU ")
		m.units[root.Key()] = u
	}
	return u
}

func (u *unit) isC() bool {
	const c89, c, c99, c11, c17, c23 = 0x01, 0x02, 0x0c, 0x1d, 0x2c, 0x3e
	return slices.Contains([]uint64{c89, c, c99, c11, c17, c23}, u.language)
}

// prefix returns the namespaces and types that a type is declared in.
func (u *unit) prefix(e debuginfo.Entry) string {
	if u.isC() || u.language == languageGo {
		return ""
	}
	if u.prefixes == nil {
		u.readPrefixes()
	}
	return u.prefixes[e.Key()]
}

func (u *unit) readPrefixes() {
	u.prefixes = map[debuginfo.Key]string{}
	around := []string{""}
	u.root.Walk(func(e debuginfo.Entry, depth int) bool {
		outer, inner := around[depth-1], ""
		switch e.Tag() {
		case dwarf.TagNamespace, dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType, dwarf.TagEnumerationType, dwarf.TagTypedef:
			if outer != "" {
				u.prefixes[e.Key()] = outer
			}
			if inner = outer; len(outer) < maxTypeName {
				if name := e.Value(dwarf.AttrName).Text(); name != "" {
					inner += name + "::"
				}
			}
		}
		around = append(around[:depth], inner)
		return true
	})
}
