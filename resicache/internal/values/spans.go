package values

import (
	"cmp"
	"reflect"
	"slices"
	"unsafe"
)

// span is a run of elements in memory: those of a slice, or the one behind a pointer.
type span struct {
	start  unsafe.Pointer
	length int
	copy   reflect.Value // a slice, once the span is copied
}

// grid is an element type and an alignment. Two spans on one grid overlap only by whole elements.
type grid struct {
	elem  reflect.Type
	phase uintptr
}

// spanOf returns what the pointer or slice v refers to. Its length is 0 if that holds nothing.
func spanOf(v reflect.Value) (grid, span) {
	elem := v.Type().Elem()
	if v.IsNil() || elem.Size() == 0 {
		return grid{}, span{}
	}
	s := span{start: v.UnsafePointer(), length: 1}
	if v.Kind() == reflect.Slice {
		s.length = v.Len()
	}
	return grid{elem, uintptr(s.start) % elem.Size()}, s
}

// index numbers the element at p.
func (g grid) index(p unsafe.Pointer) int { return int(uintptr(p) / g.elem.Size()) }

// merge sorts the spans, and joins those that overlap.
func (g grid) merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(g.index(a.start), g.index(b.start)) })
	merged := spans[:1]
	for _, s := range spans[1:] {
		last := &merged[len(merged)-1]
		if offset := g.index(s.start) - g.index(last.start); offset < last.length {
			last.length = max(last.length, offset+s.length)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// copyOf returns the part of the merged spans' copies that stands for s.
// It has no spare capacity, so appending to it changes no other slice.
func (g grid) copyOf(s span, merged []span) reflect.Value {
	i, exact := slices.BinarySearchFunc(merged, g.index(s.start), func(m span, index int) int { return cmp.Compare(g.index(m.start), index) })
	if !exact {
		i--
	}
	offset := g.index(s.start) - g.index(merged[i].start)
	return merged[i].copy.Slice3(offset, offset+s.length, offset+s.length)
}
