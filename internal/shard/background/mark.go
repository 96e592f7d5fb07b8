// Package background tells on whose behalf a goroutine runs. A goroutine inherits the profiler's labels
// from the one that starts it, so a label on a reconcile shows all that it has left running.
package background

import (
	"context"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"unsafe"
)

// The runtime keeps these two for use from outside. Nothing exported reads a goroutine's own labels.

//go:linkname currentLabels runtime/pprof.runtime_getProfLabel
func currentLabels() unsafe.Pointer

//go:linkname setLabels runtime/pprof.runtime_setProfLabel
func setLabels(unsafe.Pointer)

const labelKey = "ringshard"

// Labels are those of a goroutine. The zero value is for none.
type Labels struct{ set unsafe.Pointer }

// Current returns those of the calling goroutine.
func Current() Labels { return Labels{currentLabels()} }

// Apply gives the calling goroutine the labels, and returns those that it had.
func (l Labels) Apply() (before Labels) {
	before = Current()
	setLabels(l.set)
	return before
}

// Mark is a set of labels like no other in the process.
type Mark struct {
	Labels
	// Context has the labels too, so that pprof.Do keeps them.
	Context context.Context
	name    string
}

var marks atomic.Uint64

// NewMark returns one that no goroutine has yet.
func NewMark() *Mark {
	m := &Mark{name: strconv.FormatUint(marks.Add(1), 10)}
	m.Context = pprof.WithLabels(context.Background(), pprof.Labels(labelKey, m.name))
	before := Current()
	pprof.SetGoroutineLabels(m.Context)
	m.Labels = before.Apply()
	return m
}

// Manager marks all that a manager runs, but for reconciles.
var Manager = NewMark()
