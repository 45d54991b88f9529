package stacktable

// Weight is what a frame accounts for: as the leaf, and anywhere in a stack.
type Weight struct{ Self, Total int64 }

// Weights returns the weight of each frame in one column of the values, and the column's sum.
// A recursive function counts once in a stack.
func (t *Table) Weights(column int) (weights []Weight, sum int64) {
	weights = make([]Weight, len(t.Frames))
	lastRow := make([]int, len(t.Frames))
	for i, row := range t.Rows {
		value := row.Values[column]
		sum += value
		weights[row.Frames[len(row.Frames)-1]].Self += value
		for _, id := range row.Frames {
			if lastRow[id] != i+1 {
				lastRow[id] = i + 1
				weights[id].Total += value
			}
		}
	}
	return weights, sum
}
