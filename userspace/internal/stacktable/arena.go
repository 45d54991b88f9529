package stacktable

// Arena hands out small slices, such as stacks, from large allocations. The zero value is ready to use.
type Arena[T any] struct {
	free []T
	size int
}

// Clone returns a copy of values that has no spare capacity.
func (a *Arena[T]) Clone(values []T) []T {
	const largest = 1 << 16
	n := len(values)
	if n == 0 {
		return nil
	}
	if n > len(a.free) {
		a.size = min(2*a.size+n, largest)
		a.free = make([]T, max(n, a.size))
	}
	result := a.free[:n:n]
	a.free = a.free[n:]
	copy(result, values)
	return result
}
