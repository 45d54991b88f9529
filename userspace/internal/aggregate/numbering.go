package aggregate

// numbering gives each distinct key a number, from 0 in the order of first use. The zero value is ready to use.
type numbering[K comparable] struct {
	keys    []K
	numbers map[K]uint32
}

func (n *numbering[K]) number(key K) (number uint32, added bool) {
	if number, known := n.numbers[key]; known {
		return number, false
	}
	if n.numbers == nil {
		n.numbers = map[K]uint32{}
	}
	number = uint32(len(n.keys))
	n.keys, n.numbers[key] = append(n.keys, key), number
	return number, true
}

// reserve makes room in an empty numbering, which costs half of what growing would.
func (n *numbering[K]) reserve(count int) {
	n.keys, n.numbers = make([]K, 0, count), make(map[K]uint32, count)
}

// all returns every number.
func (n *numbering[K]) all() []uint32 {
	numbers := make([]uint32, len(n.keys))
	for i := range numbers {
		numbers[i] = uint32(i)
	}
	return numbers
}
