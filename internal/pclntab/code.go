package pclntab

const maxCodeSize = 64 << 10

// Code returns the first 64 kB of a function's instructions, or nil if they cannot be read.
func (t *Table) Code(f Function) []byte {
	t.lock()
	defer t.mutex.Unlock()
	return t.code(&f)
}

func (t *Table) code(f *Function) []byte {
	code := make([]byte, min(f.End-f.Start, maxCodeSize))
	if offset, ok := t.file.OffsetOf(f.Start); !ok || !t.reader.read(code, offset) {
		return nil
	}
	return code
}
