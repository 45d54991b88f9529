package haskell

import (
	"fmt"
	"strings"
)

// closureType is the type in an info table. The numbers have not changed since 8.10.
type closureType uint32

const (
	lastConstructor    closureType = 7
	firstThunk         closureType = 15
	selectorThunk      closureType = 22
	application        closureType = 24
	partialApplication closureType = 25
	suspendedStack     closureType = 26
	indirection        closureType = 27
	staticIndirection  closureType = 28
	retBCO             closureType = 29
	retSmall           closureType = 30
	retBig             closureType = 31
	retFun             closureType = 32
	updateFrame        closureType = 33
	catchFrame         closureType = 34
	underflowFrame     closureType = 35
	stopFrame          closureType = 36
	blockingQueue      closureType = 37
	blackHole          closureType = 38
	tvarObject         closureType = 41
	byteArray          closureType = 42
	firstArray         closureType = 43
	lastArray          closureType = 46
	primitive          closureType = 50
	mutablePrimitive   closureType = 51
	threadObject       closureType = 52
	stackObject        closureType = 53
	logChunk           closureType = 54
	atomicallyFrame    closureType = 55
	catchRetryFrame    closureType = 56
	catchSTMFrame      closureType = 57
	lockedClosure      closureType = 58
	firstSmallArray    closureType = 59
	lastSmallArray     closureType = 62
	continuation       closureType = 64
	annotationFrame    closureType = 65
)

var closureNames = strings.Fields(`INVALID_OBJECT CONSTR CONSTR_1_0 CONSTR_0_1 CONSTR_2_0 CONSTR_1_1 CONSTR_0_2 CONSTR_NOCAF
	FUN FUN_1_0 FUN_0_1 FUN_2_0 FUN_1_1 FUN_0_2 FUN_STATIC THUNK THUNK_1_0 THUNK_0_1 THUNK_2_0 THUNK_1_1 THUNK_0_2
	THUNK_STATIC THUNK_SELECTOR BCO AP PAP AP_STACK IND IND_STATIC`)

var laterClosureNames = [...]string{
	retBCO: "RET_BCO", retSmall: "RET_SMALL", retBig: "RET_BIG", retFun: "RET_FUN", updateFrame: "UPDATE_FRAME",
	catchFrame: "CATCH_FRAME", underflowFrame: "UNDERFLOW_FRAME", stopFrame: "STOP_FRAME", blackHole: "BLACKHOLE", stackObject: "STACK",
	atomicallyFrame: "ATOMICALLY_FRAME", catchRetryFrame: "CATCH_RETRY_FRAME", catchSTMFrame: "CATCH_STM_FRAME",
	annotationFrame: "ANN_FRAME",
}

func (t closureType) String() string {
	switch {
	case t < retBCO:
		return closureNames[t]
	case int(t) < len(laterClosureNames) && laterClosureNames[t] != "":
		return laterClosureNames[t]
	}
	return fmt.Sprintf("type %d", uint32(t))
}

func (t closureType) isFrame() bool {
	return t >= retBCO && t <= stopFrame || t >= atomicallyFrame && t <= catchSTMFrame || t == annotationFrame
}

func (t closureType) isConstructor() bool { return t > 0 && t <= lastConstructor }

// isPlumbing reports whether only the runtime's own code pushes frames of the type.
func (t closureType) isPlumbing() bool { return t != retSmall && t != retBig && t != retBCO }

// An info table lies just before the code that its info pointer points at.
const (
	infoLayout = 16
	infoType   = 8
)

const (
	pointerTag = word - 1
	// moved is the bit that the collector sets in the first word of a closure that it has copied elsewhere.
	moved = 1
)

func (r *reader) infoType(info uint64) closureType { return closureType(r.word(info - infoType)) }

// newest returns where a closure is, which a collection in progress may have copied.
func (r *reader) newest(closure uint64) uint64 {
	closure &^= pointerTag
	if first := r.word(closure); first&moved != 0 {
		return first &^ pointerTag
	}
	return closure
}

func (r *reader) typeOf(closure uint64) closureType {
	info := r.word(r.newest(closure))
	r.require(r.memory.Executable(info))
	return r.infoType(info)
}

// Closure returns the type of the closure at an address, and where its code is.
func Closure(memory Memory, address uint64) (kind string, code uint64, err error) {
	r := reader{memory: memory}
	code = r.word(r.newest(address))
	r.require(memory.Executable(code))
	return r.infoType(code).String(), code, r.err
}
