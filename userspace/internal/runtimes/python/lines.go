package python

// lineFormat returns the line of the instruction with an index, or zero if the table gives it none.
type lineFormat func(table []byte, firstLine, index int) int

func lineFormatOf(minor uint16) lineFormat {
	switch minor {
	case 9:
		return lineFromSteps
	case 10:
		return lineFromRanges
	}
	return lineFromLocations
}

// lineFromSteps reads co_lnotab: pairs of the bytes to the next change of line, and the change. Its last line goes on
// to the code's end, unless the table is missing or has been cut.
func lineFromSteps(table []byte, line, index int) int {
	isWhole := table != nil && len(table) != copiedLineBytes && len(table) != maxLineBytes
	for at := 0; len(table) >= 2; table = table[2:] {
		if at += int(table[0]); at > 2*index {
			return line
		}
		line += int(int8(table[1]))
	}
	if !isWhole {
		return 0
	}
	return line
}

// lineFromRanges reads 3.10's co_linetable: pairs of a range's bytes, and the change of line as it begins.
func lineFromRanges(table []byte, line, index int) int {
	const noLine = -128
	for end := 0; len(table) >= 2; table = table[2:] {
		change, found := int(int8(table[1])), 0
		if change != noLine {
			line += change
			found = line
		}
		if end += int(table[0]); end > 2*index {
			return found
		}
	}
	return 0
}

// lineFromLocations reads co_linetable from 3.11 on. An entry's first byte, and no other, has its top bit set. Then
// come four bits for its form, and three for one less than the instructions that it covers.
func lineFromLocations(table []byte, line, index int) int {
	const firstOneLine, noColumns, long, noLine = 10, 13, 14, 15
	end := 0
	for i, first := range table {
		if first&0x80 == 0 {
			continue
		}
		form := int(first >> 3 & 15)
		switch {
		case form == noColumns || form == long:
			line += signedVarint(table[i+1:])
		case form >= firstOneLine && form < noColumns:
			line += form - firstOneLine
		}
		if end += int(first&7) + 1; end > index {
			if form == noLine {
				return 0
			}
			return line
		}
	}
	return 0
}

// signedVarint reads groups of six bits, lowest first, of which the very lowest bit is the sign.
func signedVarint(data []byte) int {
	const more, mostBytes = 0x40, 6
	value := 0
	for i, b := range data[:min(len(data), mostBytes)] {
		if value |= int(b&(more-1)) << (6 * i); b&more == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
