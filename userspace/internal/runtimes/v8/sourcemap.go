package v8

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const maxSourceMapBytes, maxSegments = 64 << 20, 4 << 20

// sourceMap leads from a script's lines and columns to those of the files that it was made from.
type sourceMap struct {
	files, names []string
	segments     []segment
	// lineEnds says where each line's segments end.
	lineEnds []int32
}

// segment holds from a column on. Its file and its name are indexes, or -1.
type segment struct{ from, file, line, column, name int32 }

// readSourceMap returns nil, or the map that a script's last line names. It must be within the script, or in or below
// its directory.
func readSourceMap(text []uint16, file string, readFile func(path string, limit int64) ([]byte, error)) *sourceMap {
	end := len(text)
	for end > 0 && isSpace(text[end-1]) {
		end--
	}
	start := end
	for start > 0 && !isSpace(text[start-1]) {
		start--
	}
	const comment, key = "//# ", "sourceMappingURL="
	if start < len(comment) || !equals(text[start-len(comment):min(end, start+len(key))], comment+key) {
		return nil
	}
	link := decode(text[start+len(key) : end])
	if kind, encoded, ok := strings.Cut(link, ";base64,"); ok && strings.HasPrefix(kind, "data:") {
		data, _ := base64.StdEncoding.DecodeString(encoded)
		return parseSourceMap(data, path.Dir(file))
	}
	parsed, err := url.Parse(link)
	if err != nil || parsed.Scheme != "" || !filepath.IsLocal(parsed.Path) || !path.IsAbs(file) || readFile == nil {
		return nil
	}
	file = path.Join(path.Dir(file), parsed.Path)
	data, _ := readFile(file, maxSourceMapBytes)
	return parseSourceMap(data, path.Dir(file))
}

// parseSourceMap reads version 3, which is ECMA-426. It returns nil for anything else.
func parseSourceMap(data []byte, directory string) *sourceMap {
	var stated struct {
		Version              int
		SourceRoot, Mappings string
		Sources, Names       []string
	}
	// Each element of a list costs sixteen bytes, however short it is. Commas part the segments too.
	if bytes.Count(data, []byte(","))+bytes.Count(data, []byte(";")) > 2*maxSegments ||
		json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &stated) != nil || stated.Version != 3 || len(stated.SourceRoot) > maxNameLength {
		return nil
	}
	const maxSources = 1 << 16
	if len(stated.Sources) > maxSources || slices.ContainsFunc(slices.Concat(stated.Sources, stated.Names), func(s string) bool { return len(s) > 4*maxNameLength }) {
		return nil
	}
	m := &sourceMap{names: stated.Names}
	for _, file := range stated.Sources {
		if stated.SourceRoot != "" {
			file = strings.TrimSuffix(stated.SourceRoot, "/") + "/" + file
		}
		if file = fileOf(file); !path.IsAbs(file) && !strings.Contains(file, "://") {
			file = path.Join(directory, file)
		}
		m.files = append(m.files, file)
	}
	if !m.decode(stated.Mappings) {
		return nil
	}
	return m
}

func (m *sourceMap) decode(mappings string) bool {
	var sums [5]int32
	for line := range strings.SplitSeq(mappings, ";") {
		first := len(m.segments)
		sums[0] = 0
		for text := range strings.SplitSeq(line, ",") {
			count := addNumbers(text, &sums)
			s := segment{sums[0], sums[1], sums[2], sums[3], sums[4]}
			switch {
			case text == "":
				continue
			case count == 1:
				s.file, s.name = -1, -1
			case count < 4 || min(s.file, s.line, s.column) < 0 || int(s.file) >= len(m.files) || len(m.segments) >= maxSegments:
				return false
			case count == 4 || s.name < 0 || int(s.name) >= len(m.names):
				s.name = -1
			}
			m.segments = append(m.segments, s)
		}
		slices.SortStableFunc(m.segments[first:], func(a, b segment) int { return int(a.from) - int(b.from) })
		m.lineEnds = append(m.lineEnds, int32(len(m.segments)))
	}
	return true
}

// addNumbers adds a segment's numbers to the sums, and returns how many there are, or zero if it is malformed.
func addNumbers(text string, sums *[5]int32) (count int) {
	const digits, more = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", 32
	value, shift := 0, 0
	for i := range len(text) {
		digit := strings.IndexByte(digits, text[i])
		if digit < 0 || shift > 30 || count == len(sums) {
			return 0
		}
		if value, shift = value|digit&^more<<shift, shift+5; digit&more == 0 {
			sums[count] += int32(value>>1) * int32(1-value&1*2)
			count, value, shift = count+1, 0, 0
		}
	}
	if shift != 0 {
		return 0
	}
	return count
}

// find counts from zero. A place before a line's first segment takes that one.
func (m *sourceMap) find(line, column int) (segment, bool) {
	if m == nil || line >= len(m.lineEnds) {
		return segment{}, false
	}
	segments := m.segments[:m.lineEnds[line]]
	if line > 0 {
		segments = segments[m.lineEnds[line-1]:]
	}
	if len(segments) == 0 {
		return segment{}, false
	}
	after, _ := slices.BinarySearchFunc(segments, column+1, func(s segment, column int) int { return int(s.from) - column })
	found := segments[max(after-1, 0)]
	return found, found.file >= 0
}
