package perl

import (
	"bytes"
	"errors"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const (
	// maxTextBytes is PERL_TEXT_BYTES. A longer path is cut there, and a longer name is not read.
	maxTextBytes = 1024
	// Code that is in no sub is known by the text of its file's name, with one of these above the address.
	topLevel, sortBlock, blockShift = 1, 2, 48

	// Offsets in an XPVCV, and its flags.
	subPackage, subRoot, subName, subFile, subSequence, subFlags = 32, 48, 56, 64, 88, 92
	subHasKey, subIsLexical                                      = 0x8000, 0x10000
	// Offsets in an XPVGV, in an xpvhv_with_aux, in a value's head and in a HEK.
	globName, globPackage     = 32, 40
	packageName, packageNames = 32, 60
	valueFlags, hasAuxiliary  = 12, 0x2000000
	keyLength, keyText        = 4, 8
)

var errGone = errors.New("the sub is gone")

// ReadCode checks the print last, in case the sub is freed while it is read.
func (b *build) ReadCode(in *runtimes.Instance, id source.CodeID) (runtimes.Code, error) {
	if kind := id.Address >> blockShift; kind != 0 {
		path := readPath(in.Memory, id.Address&(1<<blockShift-1))
		if path == nil || printOfPath(path) != id.Print {
			return nil, errGone
		}
		if kind == sortBlock {
			return runtimes.Function{Name: "<sort>", File: fileOf(path)}, nil
		}
		return runtimes.Function{Name: "<main>", File: fileOf(path)}, nil
	}
	r := runtimes.Reader{Memory: in.Memory}
	key, owner, flags := r.Word(id.Address+subName), r.Word(id.Address+subPackage), r.Uint32(id.Address+subFlags)
	if flags&subHasKey == 0 {
		glob := r.Word(key)
		key, owner = r.Word(glob+globName), r.Word(glob+globPackage)
	}
	function := runtimes.Function{Name: readKey(&r, key), File: fileOf(readPath(in.Memory, r.Word(id.Address+subFile)))}
	// A package that has been deleted has no name.
	if owner != 0 && flags&subIsLexical == 0 && r.Uint32(owner+valueFlags)&hasAuxiliary != 0 {
		key = r.Word(r.Word(owner) + packageName)
		if r.Uint32(r.Word(owner)+packageNames) != 0 {
			key = r.Word(key)
		}
		if key != 0 {
			function.Name = readKey(&r, key) + "::" + function.Name
		}
	}
	if printOf(&r, id.Address) != id.Print || r.Err != nil {
		return nil, errors.Join(errGone, r.Err)
	}
	return function, nil
}

// fileOf drops the serial number from "(eval 12)", which would keep the turns of a loop apart.
func fileOf(path []byte) string {
	if bytes.HasPrefix(path, []byte("(eval ")) {
		return "eval"
	}
	return string(path)
}

// printOf tells a sub from the others that have had its address. The sequence number grows with each block that is
// compiled.
func printOf(r *runtimes.Reader, sub uint64) uint32 {
	return uint32(runtimes.Mix(runtimes.Mix(r.Word(sub+subName), r.Word(sub+subRoot)), uint64(r.Uint32(sub+subSequence))))
}

// printOfPath takes in the length and the last bytes, with the zero that ends them.
func printOfPath(path []byte) uint32 {
	const printedBytes = 32
	hash := runtimes.Mix(uint64(len(path)+1), 0)
	for i := 1; i < printedBytes && i <= len(path); i++ {
		hash = runtimes.Mix(hash, uint64(path[len(path)-i]))
	}
	return uint32(hash)
}

// readKey decodes a name. It is in Latin-1 unless a flag after its text says UTF-8.
func readKey(r *runtimes.Reader, key uint64) string {
	const isUTF8 = 1
	length := r.Uint32(key + keyLength)
	if length > maxTextBytes {
		r.Err = errGone
		return ""
	}
	data := r.Fill(key+keyText, make([]byte, length+2))
	if data[length+1]&isUTF8 != 0 {
		return string(data[:length])
	}
	runes := make([]rune, length)
	for i := range runes {
		runes[i] = rune(data[i])
	}
	return string(runes)
}

// readPath returns nil if it finds no whole string. The kernel's copy ends with the string, and so may the mapping.
func readPath(memory runtimes.Memory, address uint64) []byte {
	path := make([]byte, 0, 64)
	for len(path) < maxTextBytes-1 {
		var next [1]byte
		if memory.Read(address+uint64(len(path)), next[:]) != nil {
			return nil
		}
		if next[0] == 0 {
			break
		}
		path = append(path, next[0])
	}
	return path
}
