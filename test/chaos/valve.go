package main

import (
	"context"
	"sync"
)

// valve holds traffic back while it is shut. The zero value is open.
type valve struct {
	mu       sync.Mutex
	shutters int
	// turned is closed and replaced at each turn.
	turned chan struct{}
}

func (v *valve) shut() (release func()) {
	v.turn(1)
	return func() { v.turn(-1) }
}

func (v *valve) turn(by int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.shutters += by
	if v.turned != nil {
		close(v.turned)
		v.turned = nil
	}
}

func (v *valve) state() (open bool, turned <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.turned == nil {
		v.turned = make(chan struct{})
	}
	return v.shutters == 0, v.turned
}

// wait returns when the valve is open or ctx has ended. The channel is closed when it next shuts.
func (v *valve) wait(ctx context.Context) <-chan struct{} {
	for {
		open, turned := v.state()
		if open {
			return turned
		}
		select {
		case <-ctx.Done():
			return ctx.Done()
		case <-turned:
		}
	}
}
