package hotspot

import (
	"cmp"
	"encoding/binary"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const maxClasses, maxKnownClasses, maxAncestors, maxFields = 1 << 17, 256, 16, 512

// heapLayout is what it takes to read Java's objects. The addresses are those that the file states.
type heapLayout struct {
	referenceBase, referenceShift, classBase, classShift, threadClass uint64
	// These are flags. One that a version lacks is zero.
	narrowReferences, narrowClasses, compactHeaders, useZ, useShenandoah uint64

	isCollecting                                          uint16
	loader, loaderClasses, nextClass, super, mirror, size uint16
	pool, fieldInfo, bytesData, classState, initialising  uint16
}

func findHeapLayout(t *tables) heapLayout {
	return heapLayout{
		referenceBase:  t.address("CompressedOops::_base", "CompressedOops::_narrow_oop._base"),
		referenceShift: t.address("CompressedOops::_shift", "CompressedOops::_narrow_oop._shift"),
		classBase:      t.address("CompressedKlassPointers::_base", "CompressedKlassPointers::_narrow_klass._base"),
		classShift:     t.address("CompressedKlassPointers::_shift", "CompressedKlassPointers::_narrow_klass._shift"),
		threadClass:    t.address("vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]"),

		narrowReferences: t.flag("UseCompressedOops"), narrowClasses: t.flag("UseCompressedClassPointers"),
		compactHeaders: t.flag("UseCompactObjectHeaders"), useZ: t.flag("UseZGC"), useShenandoah: t.flag("UseShenandoahGC"),

		isCollecting: t.offset("CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active"),
		loader:       t.offset("Klass::_class_loader_data"), loaderClasses: t.offset("ClassLoaderData::_klasses"),
		nextClass: t.offset("Klass::_next_link"), super: t.offset("Klass::_super"), mirror: t.offset("Klass::_java_mirror"),
		size: t.offset("Klass::_layout_helper"), pool: t.offset("InstanceKlass::_constants"),
		fieldInfo: t.offset("InstanceKlass::_fieldinfo_stream"), bytesData: t.offset("Array<u1>::_data"),
		classState: t.offset("InstanceKlass::_init_state"), initialising: t.offset("InstanceKlass::being_initialized"),
	}
}

// javaHeap reads the objects of a running JVM whose collector moves them only in its pauses. What is read counts only
// if the era is the same afterwards.
type javaHeap struct {
	*build
	heapLayout
	process runtimes.Running
	bias    uint64

	// These are set by start. referenceBytes is 4 or 8.
	referenceBytes          uint64
	references, classes     narrowing
	isCompact, hasWideClass bool
	collector               uint64

	// loaded has the boot loader's classes that are wanted, as of when newest was its last. They are never unloaded.
	loaded  map[string]uint64
	newest  uint64
	offsets map[uint64]map[string]uint64
}

type narrowing struct{ base, shift uint64 }

func (n narrowing) widen(narrow uint64) uint64 {
	if narrow == 0 {
		return 0
	}
	return n.base + narrow<<n.shift
}

func (h *javaHeap) reader() *runtimes.Reader { return &runtimes.Reader{Memory: h.process} }

func (h *javaHeap) isSet(r *runtimes.Reader, flag uint64) bool {
	return flag != 0 && r.Byte(h.bias+flag) != 0
}

// start reads how the JVM has chosen to encode its heap.
func (h *javaHeap) start(r *runtimes.Reader) {
	if h.referenceBytes = wordSize; h.isSet(r, h.narrowReferences) {
		h.referenceBytes = 4
	}
	h.references = narrowing{r.Word(h.bias + h.referenceBase), uint64(r.Uint32(h.bias + h.referenceShift))}
	h.classes = narrowing{r.Word(h.bias + h.classBase), uint64(r.Uint32(h.bias + h.classShift))}
	h.isCompact, h.hasWideClass = h.isSet(r, h.compactHeaders), !h.isSet(r, h.narrowClasses)
	h.collector = r.Word(h.bias + h.CollectedHeap)
}

// era numbers the time between two pauses, in which no object moves. It is zero during a pause. A pause is counted after
// it has begun, so the count is read last.
func (h *javaHeap) era() uint64 {
	var data [5]byte
	pieces := [...]runtimes.Piece{{Address: h.collector + uint64(h.isCollecting), Size: 1}, {Address: h.collector + uint64(h.Collections), Size: 4}}
	if h.process.ReadTogether(pieces[:], data[:]) != nil || data[0] != 0 {
		return 0
	}
	return uint64(binary.LittleEndian.Uint32(data[1:])) + 1
}

// seekClasses notes those of the wanted classes that have been loaded since the last call.
func (h *javaHeap) seekClasses() {
	r := h.reader()
	first := r.Word(r.Word(r.Word(h.bias+h.threadClass)+uint64(h.loader)) + uint64(h.loaderClasses))
	for class, i := first, 0; class != 0 && class != h.newest && i < maxClasses; i++ {
		symbol, next := r.Word(class+uint64(h.ClassName)), r.Word(class+uint64(h.nextClass))
		if name := h.readSymbol(r, symbol); wantedClasses[name] {
			h.loaded[name] = class
		}
		class = next
	}
	if r.Err == nil {
		h.newest = first
	}
}

// offsetsOf has the fields of a class and of its ancestors by name. A static one counts from the class's mirror.
func (h *javaHeap) offsetsOf(class uint64) map[string]uint64 {
	if known := h.offsets[class]; known != nil {
		return known
	}
	r, offsets := h.reader(), map[string]uint64{}
	for at, i := class, 0; at != 0 && i < maxAncestors; at, i = r.Word(at+uint64(h.super)), i+1 {
		h.readOffsets(r, at, offsets)
	}
	if r.Err == nil {
		if len(h.offsets) >= maxKnownClasses {
			clear(h.offsets)
		}
		h.offsets[class] = offsets
	}
	return offsets
}

// readOffsets decodes a stream of numbers: two counts, and for each field its name, type, offset and two sets of flags.
// Three of the latter flags add a number each.
func (h *javaHeap) readOffsets(r *runtimes.Reader, class uint64, offsets map[string]uint64) {
	const initialised, generic, contended = 1 << 0, 1 << 2, 1 << 4
	pool, at := r.Word(class+uint64(h.pool)), r.Word(class+uint64(h.fieldInfo))+uint64(h.bytesData)
	number := func() uint64 {
		return uint64(h.readNumber(func() uint8 {
			at++
			return r.Byte(at - 1)
		}))
	}
	declared, _ := number(), number()
	for i := uint64(0); i < min(declared, maxFields) && r.Err == nil; i++ {
		index, _, offset, _, flags := number(), number(), number(), number(), number()
		for _, flag := range [...]uint64{initialised, generic, contended} {
			if flags&flag != 0 {
				number()
			}
		}
		name := h.readSymbol(r, h.symbolIn(r, pool, index))
		offsets[name] = cmp.Or(offsets[name], offset)
	}
}

// classIn reads an object's header.
func (h *javaHeap) classIn(object fields) uint64 {
	const compactShift = 42
	switch {
	case h.isCompact:
		return h.classes.widen(object.word(0) >> compactShift)
	case h.hasWideClass:
		return object.word(wordSize)
	}
	return h.classes.widen(uint64(object.uint32(wordSize)))
}

func (h *javaHeap) classOf(r *runtimes.Reader, object uint64) uint64 {
	return h.classIn(readFields(r, object, 2*wordSize))
}

// referenceIn decodes the reference with which some bytes begin.
func (h *javaHeap) referenceIn(data []byte) uint64 {
	if h.referenceBytes == wordSize {
		return fields(data).word(0)
	}
	return h.references.widen(uint64(fields(data).uint32(0)))
}

func (h *javaHeap) referenceAt(r *runtimes.Reader, address uint64) uint64 {
	return h.referenceIn(readFields(r, address, uint16(h.referenceBytes)))
}

// field returns the object in a field, or zero if there is no object or no such field.
func (h *javaHeap) field(r *runtimes.Reader, object uint64, name string) uint64 {
	if object == 0 {
		return 0
	}
	if offset := h.offsetsOf(h.classOf(r, object))[name]; offset != 0 {
		return h.referenceAt(r, object+offset)
	}
	return 0
}

// static returns the address of a static field, or zero if its class is not ready or has none.
func (h *javaHeap) static(r *runtimes.Reader, className, name string) uint64 {
	class := h.loaded[className]
	if class == 0 || uint16(r.Byte(class+uint64(h.classState))) <= h.initialising || h.offsetsOf(class)[name] == 0 {
		return 0
	}
	return r.Word(r.Word(class+uint64(h.mirror))) + h.offsetsOf(class)[name]
}

// elements returns where those of an array are, and their number.
func (h *javaHeap) elements(r *runtimes.Reader, array uint64) (first, count uint64) {
	const headerShift = 16
	length := uint64(wordSize + 4)
	if h.isCompact {
		length = wordSize
	} else if h.hasWideClass {
		length = 2 * wordSize
	}
	return array + uint64(uint8(r.Uint32(h.classOf(r, array)+uint64(h.size))>>headerShift)), uint64(r.Uint32(array + length))
}
