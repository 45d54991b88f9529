// Package hotspot reads the HotSpot virtual machine of JDK 8 to 25 as it is shipped, by the tables in which it
// describes itself. bpf/runtime/hotspot takes the same steps in the kernel.
package hotspot

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

const name = "hotspot"

// Runtime is HotSpot.
var Runtime = runtimes.Runtime{
	Name: name, Alias: "java", Optional: true, Recognise: recognise, Stitch: stitch,
	Allocator: findAllocator, WithoutAllocator: withoutAllocator, Scheduler: watchVirtualThreads, Explain: explain,
	NewStepper: func(w runtimes.Walk) runtimes.Stepper { return &stepper{Walk: w} },
}

const (
	oldestVersion, newestVersion = 8, 25
	wordSize                     = 8
	// headerBytes is HOTSPOT_HEADER_BYTES.
	headerBytes = 512
)

// description is struct hotspot_build.
type description struct {
	Heaps, Interpreter, CallReturn, CollectedHeap          uint64
	HasOneHeap, HasPointers                                uint16
	ArrayLength, ArrayData                                 uint16
	HeapStart, HeapEnd, HeapMap, HeapShift, HeapStateBytes uint16
	QueueStart, QueueSize, Collections                     uint16
	BlockBytes, BlockUsed, HeaderBytes, NmethodBytes       uint16
	// These count from the start of the block.
	BlobName, BlobSize, BlobHeaderSize, BlobFrameSize, BlobFrameComplete, BlobCode uint16
	CompileID, DeoptHandler, DeoptHandleHandler, OriginalPC                        uint16

	MethodConstant, ConstantBytes, ConstantPool, ConstantCodeSize, ConstantName uint16
	PoolBytes, PoolHolder, ClassName, SymbolHash                                uint16
	// EntryBytes is the room of a ContinuationEntry, or zero before there were virtual threads.
	FrameBCP, EntryBytes uint16
	// The rest is needed only for names.
	symbolLength, symbolText, poolSource, classSource, nmethodMethod uint16
	places, placesEnd, scopes, scopesEnd, methods                    part
	_                                                                [3]uint16
}

// build is one copy of HotSpot.
type build struct {
	description
	version                         int
	constantFlags, hasLines         uint16
	placeBytes, placePC, placeScope uint16
	// debugEverywhere is the stated address of the flag DebugNonSafepoints, or zero.
	debugEverywhere uint64
	// routines gives the stated address of the list of stub routines, or zero. It reads the file when first needed.
	routines func() uint64
}

// part says where a part of a compiled method begins: at the sum of the fields that are set. Without a pointer, that
// counts from the blob's address.
type part struct{ pointer, offset, shortOffset uint16 }

func (b *build) Description() any { return &b.description }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	if _, found := file.ELF.Exports().Find(fieldsSymbol); !found {
		return nil, nil
	}
	t := readTables(file.ELF)
	b := &build{version: t.version()}
	if b.version > newestVersion {
		return nil, unread(fmt.Sprint("Java ", b.version), fmt.Sprintf("versions %d to %d are read", oldestVersion, newestVersion))
	}
	b.findCodeCache(t)
	b.findBlobs(t)
	b.findMethods(t)
	b.findScopes(t)
	if t.missing != "" {
		return nil, unread("this JVM", "its tables do not state "+t.missing)
	}
	if max(b.HeaderBytes, b.ConstantBytes, b.HeapShift+4) > headerBytes {
		return nil, unread("this JVM", "its layout is not that of a release")
	}
	b.debugEverywhere = t.flag("DebugNonSafepoints")
	b.routines = sync.OnceValue(func() uint64 { return findRoutines(file.ELF) })
	return b, nil
}

func unread(runtime, why string) error {
	const advice = "; -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit names them"
	return &runtimes.Unread{Runtime: runtime, Advice: why + advice}
}

// version is exact from 11 on. Before that the file does not hold the number, and only 8 differs from the rest.
func (t *tables) version() int {
	if t.has("CodeCache::_heap") {
		return oldestVersion
	}
	stated := t.file.Loaded(t.fields["Abstract_VM_Version::_vm_major_version"], 4)
	if stated == nil {
		return oldestVersion + 1
	}
	return max(int(binary.LittleEndian.Uint32(stated)), oldestVersion+1)
}

func (b *build) findCodeCache(t *tables) {
	b.Heaps, b.Interpreter = t.address("CodeCache::_heaps", "CodeCache::_heap"), t.address("AbstractInterpreter::_code")
	b.CallReturn, b.CollectedHeap = t.address("StubRoutines::_call_stub_return_address"), t.address("Universe::_collectedHeap")
	if b.version == oldestVersion {
		b.HasOneHeap = 1
	}
	b.ArrayLength, b.ArrayData = t.offset("GrowableArrayBase::_len", "GenericGrowableArray::_len"), t.offset("GrowableArray<int>::_data")
	memory, low := t.offset("CodeHeap::_memory"), t.offset("VirtualSpace::_low_boundary")
	b.HeapStart, b.HeapEnd = memory+low, memory+t.offset("VirtualSpace::_high_boundary")
	b.HeapMap, b.HeapShift = t.offset("CodeHeap::_segmap")+low, t.offset("CodeHeap::_log2_segment_size")
	// The free list and the counts follow the last field that the tables state. They matter while there is a sweeper.
	const withoutSweeper, stateBytes = 20, 10 * wordSize
	if b.version < withoutSweeper {
		b.HeapStateBytes = min(t.offset("CodeHeap")-b.HeapShift, stateBytes)
	}
	b.QueueStart, b.QueueSize = t.offset("StubQueue::_stub_buffer"), t.offset("StubQueue::_buffer_limit")
	b.Collections = t.offset("CollectedHeap::_total_collections")
}

func (b *build) findBlobs(t *tables) {
	b.BlockBytes, b.BlockUsed, b.NmethodBytes = t.offset("HeapBlock"), t.offset("HeapBlock::Header::_used"), t.offset("nmethod")
	inBlock := func(names ...string) uint16 {
		offset := b.BlockBytes + t.offset(names...)
		b.HeaderBytes = max(b.HeaderBytes, offset, offset+wordSize)
		return offset
	}
	if t.has("CodeBlob::_code_begin") {
		b.HasPointers = 1
	}
	b.BlobName, b.BlobSize, b.BlobHeaderSize = inBlock("CodeBlob::_name"), inBlock("CodeBlob::_size"), inBlock("CodeBlob::_header_size")
	b.BlobFrameSize, b.BlobFrameComplete = inBlock("CodeBlob::_frame_size"), inBlock("CodeBlob::_frame_complete_offset")
	b.BlobCode = inBlock("CodeBlob::_code_begin", "CodeBlob::_code_offset")
	b.CompileID, b.OriginalPC = inBlock("nmethod::_compile_id"), inBlock("nmethod::_orig_pc_offset")
	b.DeoptHandler = inBlock("CompiledMethod::_deopt_handler_begin", "nmethod::_deopt_handler_offset", "nmethod::_deoptimize_offset")
	b.DeoptHandleHandler = inBlock("CompiledMethod::_deopt_mh_handler_begin", "nmethod::_deopt_mh_handler_offset", "nmethod::_deoptimize_mh_offset")
}

func (b *build) findMethods(t *tables) {
	b.MethodConstant, b.ConstantBytes = t.offset("Method::_constMethod"), t.offset("ConstMethod")
	b.ConstantPool, b.ConstantCodeSize = t.offset("ConstMethod::_constants"), t.offset("ConstMethod::_code_size")
	b.ConstantName, b.constantFlags = t.offset("ConstMethod::_name_index"), t.offset("ConstMethod::_flags", "ConstMethod::_flags._flags")
	b.hasLines = t.offset("ConstMethod::_has_linenumber_table", "ConstMethodFlags::_misc_has_linenumber_table")
	b.PoolBytes, b.PoolHolder, b.ClassName = t.offset("ConstantPool"), t.offset("ConstantPool::_pool_holder"), t.offset("Klass::_name")
	if t.has("ConstantPool::_source_file_name_index") {
		b.poolSource = t.offset("ConstantPool::_source_file_name_index")
	} else {
		b.classSource = t.offset("InstanceKlass::_source_file_name_index")
	}
	// Where two fields share a word, the first in the name is in the high half.
	const highHalf = 2
	if b.symbolText = t.offset("Symbol::_body"); t.has("Symbol::_length_and_refcount") {
		b.symbolLength = t.offset("Symbol::_length_and_refcount") + highHalf
	} else {
		b.symbolLength = t.offset("Symbol::_length")
	}
	if t.has("Symbol::_hash_and_refcount") {
		b.SymbolHash = t.offset("Symbol::_hash_and_refcount") + highHalf
	} else {
		b.SymbolHash = t.offset("Symbol::_identity_hash")
	}
	// The tables leave out the interpreter's frame, to which JDK 9 added a word.
	if b.FrameBCP = 8 * wordSize; b.version == oldestVersion {
		b.FrameBCP = 7 * wordSize
	}
	const alignment, unstatedEntryBytes = 16, 64
	if t.has("ContinuationEntry") {
		b.EntryBytes = (t.offset("ContinuationEntry") + alignment - 1) &^ (alignment - 1)
	} else if t.has("InstanceStackChunkKlass") {
		b.EntryBytes = unstatedEntryBytes
	}
}

func (b *build) findScopes(t *tables) {
	b.nmethodMethod = t.offset("CompiledMethod::_method", "nmethod::_method")
	b.placeBytes, b.placePC, b.placeScope = t.offset("PcDesc"), t.offset("PcDesc::_pc_offset"), t.offset("PcDesc::_scope_decode_offset")
	if b.placeBytes < max(b.placePC, b.placeScope, b.placePC+4, b.placeScope+4) {
		t.missing = "a sound PcDesc"
	}
	if b.places.offset = t.offset("nmethod::_scopes_pcs_offset"); !t.has("nmethod::_immutable_data") {
		b.placesEnd.offset, b.scopesEnd = t.offset("nmethod::_dependencies_offset"), b.places
		b.methods.offset = t.offset("nmethod::_metadata_offset")
		if t.has("CompiledMethod::_scopes_data_begin") {
			b.scopes.pointer = t.offset("CompiledMethod::_scopes_data_begin")
		} else {
			b.scopes.offset = t.offset("nmethod::_scopes_data_offset")
		}
		return
	}
	// JDK 23 moved what never changes out of the code cache, and 25 the rest.
	b.places.pointer = t.offset("nmethod::_immutable_data")
	b.scopes = part{pointer: b.places.pointer, offset: t.offset("nmethod::_scopes_data_offset")}
	b.placesEnd, b.scopesEnd = b.scopes, part{pointer: b.places.pointer, offset: t.offset("nmethod::_immutable_data_size")}
	if t.has("CodeBlob::_mutable_data") {
		b.methods = part{pointer: t.offset("CodeBlob::_mutable_data"), offset: t.offset("CodeBlob::_relocation_size")}
	} else {
		b.methods = part{offset: t.offset("CodeBlob::_data_offset"), shortOffset: t.offset("nmethod::_metadata_offset")}
	}
}
