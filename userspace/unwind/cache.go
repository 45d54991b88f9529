package unwind

import (
	"weak"

	"github.com/stackweave/stackweave/unwindtables"
)

// maxCached keeps a cache to about 6 MB.
const maxCached = 1 << 14

// Cache keeps what walks have looked up in files, and does not keep the files alive. The zero value is ready to use.
// It must not be used by two walks at once.
type Cache struct {
	files map[weak.Pointer[unwindtables.File]]*answers
	size  int
}

// answers is what has been looked up in one file, by offset. The instructions tell different things about a return
// address and an exact one.
type answers struct {
	stated, derived, derivedExactly map[uint64]*plan
	followsCall                     map[uint64]bool
}

func (c *Cache) answersOf(file *unwindtables.File) *answers {
	return remember(c, &c.files, weak.Make(file), func() *answers { return new(answers) })
}

// stated returns the plan that the file gives for a site.
func (c *Cache) stated(in *code, site uint64) *plan {
	offset := in.offset(site)
	if p := in.answers.stated[offset]; p != nil { // nearly every step ends here
		return p
	}
	return remember(c, &in.answers.stated, offset, func() *plan { return newPlan(in.Tables.RowAt(offset)) })
}

// derived returns the plan that the instructions around a site imply.
func (c *Cache) derived(in *code, site uint64, exact bool) *plan {
	offset, plans := in.offset(site), &in.answers.derived
	if exact {
		plans = &in.answers.derivedExactly
	}
	return remember(c, plans, offset, func() *plan { return newPlan(in.Tables.Derive(offset, exact)) })
}

func (c *Cache) followsCall(in *code, address uint64) bool {
	offset := in.offset(address)
	return remember(c, &in.answers.followsCall, offset, func() bool { return in.Tables.FollowsCall(offset) })
}

// remember returns the value of a key, and finds it only the first time. A full cache is emptied. Answers that a walk
// still holds then stay right, and go when it ends.
func remember[K comparable, V any](c *Cache, known *map[K]V, key K, find func() V) V {
	value, ok := (*known)[key]
	if !ok {
		if c.size++; c.size > maxCached {
			*c, *known = Cache{}, nil
		}
		if *known == nil {
			*known = map[K]V{}
		}
		value = find()
		(*known)[key] = value
	}
	return value
}
