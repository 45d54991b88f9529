package golang

import (
	"encoding/binary"
	"reflect"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/userspace/internal/runtimes"
)

// description is struct golang_build.
type description struct {
	// Curg is an offset in m, and Labels one in g.
	Curg, Labels uint16
	InMap        bool
}

// labelled is a program that can set pprof labels. The kernel is told of no other, so those cost nothing.
type labelled struct{ description }

func (l *labelled) Description() any { return &l.description }

func recognise(file *runtimes.File) (runtimes.Build, error) {
	p, err := openProgram(file)
	if p.table == nil {
		return nil, err
	}
	if found, ok := p.findLabels(); ok {
		return &labelled{found}, nil
	}
	return nil, nil
}

// findLabels gives a zero description for a program that cannot set labels, or whose labels are not understood.
func (p program) findLabels() (_ description, ok bool) {
	const largestStruct = 4096
	labels := fieldSet(p.code("runtime/pprof.runtime_setProfLabel"))
	if labels <= 0 || labels > largestStruct {
		return description{}, false
	}
	curg, maker := p.table.CurgOffset(), p.code("runtime/pprof.WithLabels")
	inMap := p.makesMap(maker)
	if curg <= 0 || curg >= largestStruct || inMap == p.makesSlice(maker) {
		return description{}, false
	}
	return description{uint16(curg), uint16(labels), inMap}, true
}

// makesMap holds until Go 1.23, where labels are a map of strings. Only a map of buckets is ever evacuated.
func (p program) makesMap(maker []instruction) bool {
	if !p.uses(maker, shape{reflect.Map, wordSize, wordSize}) ||
		!slices.ContainsFunc(maker, func(i instruction) bool { return p.callee(i) == "runtime.mapassign_faststr" }) {
		return false
	}
	_, hasBuckets := p.table.Named("runtime.evacuate_faststr")
	return hasBuckets
}

// makesSlice holds from Go 1.24 on, where labels are a struct around a slice of pairs of strings.
func (p program) makesSlice(maker []instruction) bool {
	return p.uses(maker, shape{reflect.Struct, 3 * wordSize, wordSize}) &&
		p.uses(p.code("runtime/pprof.mergeLabelSets"), shape{reflect.Struct, 4 * wordSize, 3 * wordSize})
}

// shape is what the head of a type's descriptor says.
type shape struct {
	kind reflect.Kind
	// pointerBytes reaches to the end of the last pointer.
	size, pointerBytes uint64
}

// uses reports whether code refers to a type of some shape.
func (p program) uses(code []instruction, wanted shape) bool {
	return slices.ContainsFunc(addressesTaken(code), func(address uint64) bool {
		head := p.file.Loaded(address, kindAt+1)
		return head != nil &&
			wanted == shape{reflect.Kind(head[kindAt] & kindMask), binary.LittleEndian.Uint64(head), binary.LittleEndian.Uint64(head[wordSize:])}
	})
}

// read returns the set of labels that a g points at, as golang_add_labels does.
func (d description) read(memory runtimes.Memory, set uint64) map[string]string {
	const stringSize, logBucketsAt, bucketAt, bucketSlots, leastHash = 2 * wordSize, 9, 16, 8, 5
	if set == 0 {
		return nil
	}
	r, labels := runtimes.Reader{Memory: memory}, map[string]string{}
	text := func(at uint64) string {
		return strings.ToValidUTF8(string(r.Fill(r.Word(at), make([]byte, min(r.Word(at+wordSize), runtimes.MaxLabelBytes)))), "?")
	}
	if !d.InMap {
		pairs, count := r.Word(set), r.Word(set+wordSize)
		if count > runtimes.MaxLabels {
			labels[runtimes.MoreLabels], count = "true", runtimes.MaxLabels-1
		}
		for i := range count {
			labels[text(pairs+2*i*stringSize)] = text(pairs + (2*i+1)*stringSize)
		}
	} else if header := r.Word(set); r.Byte(header+logBucketsAt) != 0 {
		labels[runtimes.MoreLabels] = "true"
	} else if bucket := r.Word(header + bucketAt); r.Word(header) != 0 {
		for i := uint64(0); i < bucketSlots && r.Byte(bucket+i) >= leastHash; i++ {
			name := bucket + bucketSlots + i*stringSize
			labels[text(name)] = text(name + bucketSlots*stringSize)
		}
	}
	if delete(labels, ""); r.Err != nil {
		return nil
	}
	return labels
}
