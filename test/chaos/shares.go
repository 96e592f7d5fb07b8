package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// heat gives a few neighbouring partitions lasting work, which follows them wherever they move.
func (w *world) heat(ctx context.Context, f fault, say announce) error {
	w.heatFault.Lock()
	defer w.heatFault.Unlock()
	length := f.between(3*w.lease, 8*w.lease)
	say("for %s", length)
	path := filepath.Join(w.dir, "hot")
	if err := os.WriteFile(path, []byte("300ms"), 0o600); err != nil {
		return err
	}
	sleep(ctx, length)
	return os.Remove(path)
}

// reweigh restarts a shard with another weight, which it keeps.
func (w *world) reweigh(ctx context.Context, f fault, s *slot, say announce) error {
	s.weight = []int{10, 100, 100, 300}[f.pick%4]
	return w.restartShard(ctx, f, s, func(format string, args ...any) { say(format+" with weight %d", append(args, s.weight)...) })
}

// drain leaves the shard free for other faults.
func (w *world) drain(ctx context.Context, f fault, say announce) error {
	w.drainFault.Lock()
	defer w.drainFault.Unlock()
	members := w.fleet.members()
	name, length := members[f.pick%len(members)].name, f.between(w.lease/6, 2*w.lease)
	say("%s for %s", name, length)
	set := func(names string) error {
		return testenv.Await(ctx, patience, func(ctx context.Context) error {
			return w.patchRing(ctx, `{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.AnnotationDrained, names)
		})
	}
	if err := set(name); err != nil || !sleep(ctx, length) {
		return err
	}
	return set("")
}
