package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// fault is one planned mishap.
type fault struct {
	kind faultKind
	at   time.Duration
	// pick chooses the victim, and severity, from 0 to 1, how long or how bad it is.
	pick     int
	severity float64
}

// between returns the time from least to most that matches the fault's severity.
func (f fault) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(f.severity*float64(most-least))).Round(10 * time.Millisecond)
}

// schedule deals the kinds from one shuffled deck after another, so that none is left out. A fault
// starts anywhere in its own gap, and most last longer than that, so they overlap.
func schedule(opts options) []fault {
	random := rand.New(rand.NewPCG(opts.seed, 0))
	var faults []fault
	var deck []faultKind
	for i := range opts.duration / opts.gap {
		if len(deck) == 0 {
			deck = slices.Clone(opts.kinds)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		faults = append(faults, fault{
			kind: deck[0], at: i*opts.gap + time.Duration(random.Int64N(int64(opts.gap))),
			pick: random.IntN(1 << 20), severity: random.Float64(),
		})
		deck = deck[1:]
	}
	return faults
}

// inflict returns, when all faults are over, how many of each kind were carried through.
func (w *world) inflict(ctx context.Context, faults []fault) map[faultKind]int {
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		counts  = map[faultKind]int{}
		start   = time.Now()
	)
	for i, f := range faults {
		if !sleep(ctx, time.Until(start.Add(f.at))) {
			break
		}
		running.Go(func() {
			err := w.apply(ctx, f, func(format string, args ...any) {
				w.log.Printf("%3d/%d %-15s %s", i+1, len(faults), f.kind, fmt.Sprintf(format, args...))
			})
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				w.fail(fmt.Errorf("fault %d (%s): %w", i+1, f.kind, err))
			} else if ctx.Err() == nil {
				counts[f.kind]++
			}
		})
	}
	running.Wait()
	return counts
}
