package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const minShards, firstShards, maxShards = 3, 4, 6

// slot is a shard's name, which one process after another runs under.
type slot struct {
	name string
	// skew is how wrong the wall clock is, in nanoseconds.
	skew atomic.Int64
	// These belong to the fault that has taken the slot. weight is 0 for the default.
	binary  string
	weight  int
	process *process
	link    *link
	// member and taken are guarded by fleet.mu.
	member, taken bool
}

// fleet hands the shards to the faults, each to one at a time.
type fleet struct {
	mu    sync.Mutex
	slots []*slot
}

func (f *fleet) init(binary string) {
	for i := range maxShards {
		f.slots = append(f.slots, &slot{name: fmt.Sprintf("shard-%d", i), binary: binary, member: i < firstShards})
	}
}

func (f *fleet) members() []*slot {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.membersLocked()
}

func (f *fleet) membersLocked() []*slot {
	return slices.DeleteFunc(slices.Clone(f.slots), func(s *slot) bool { return !s.member })
}

// take waits for a free slot that accept agrees to, looking from the nth on. accept is called under
// the lock. take returns nil if ctx ends first.
func (f *fleet) take(ctx context.Context, n int, accept func(*slot) bool) *slot {
	for {
		f.mu.Lock()
		for i := range f.slots {
			if s := f.slots[(n+i)%len(f.slots)]; !s.taken && accept(s) {
				s.taken = true
				f.mu.Unlock()
				return s
			}
		}
		f.mu.Unlock()
		if !sleep(ctx, 100*time.Millisecond) {
			return nil
		}
	}
}

// takeThis waits for one slot, and reports whether it got it before ctx ended.
func (f *fleet) takeThis(ctx context.Context, s *slot) bool {
	return f.take(ctx, 0, func(other *slot) bool { return other == s }) != nil
}

func isMember(s *slot) bool { return s.member }

// toggle makes a slot join or leave, if the fleet's size allows it. It is an argument for take.
func (f *fleet) toggle(s *slot) bool {
	if size := len(f.membersLocked()); s.member && size == minShards {
		return false
	}
	s.member = !s.member
	return true
}

func (f *fleet) release(s *slot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.taken = false
}
