package main

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/ringshard/ringshard/test/testenv"
)

const (
	secretsEntry = `{"resource": "secrets", "controlledResources": [{"resource": "configmaps"}]}`
	rightSpec    = `"resources": [` + secretsEntry + `], "maxPartitionsPerShard": null`
)

// edits are changes of the ring's spec under which its promises must hold.
var edits = []struct{ name, spec string }{
	{"secrets is mistyped", `"resources": [{"resource": "secretz", "controlledResources": [{"resource": "configmaps"}]}]`},
	{"a resource is added that does not exist", `"resources": [` + secretsEntry + `, {"group": "example.com", "resource": "widgets"}]`},
	{"a resource is added that has no controller", `"resources": [` + secretsEntry + `, {"resource": "configmaps"}]`},
	{"maxPartitionsPerShard is too low", `"maxPartitionsPerShard": 150`},
}

// editRing makes a mistake in the ring's spec, and corrects it.
func (w *world) editRing(ctx context.Context, f fault, say announce) error {
	// A rollout waits for a new shard to be ready, which one that has started under a typo may never be.
	w.rollout.Lock()
	defer w.rollout.Unlock()
	edit, length := edits[f.pick%len(edits)], f.between(w.lease/6, w.lease*2)
	say("%s, for %s", edit.name, length)
	set := func(spec string) error {
		return testenv.Await(ctx, patience, func(ctx context.Context) error { return w.patchRing(ctx, `{"spec": {%s}}`, spec) })
	}
	if err := set(edit.spec); err != nil || !sleep(ctx, length) {
		return err
	}
	return set(rightSpec)
}

// restartShards does what the kubelet would for a shard that has stopped because of an edit, or a change of mode.
func (w *world) restartShards(ctx context.Context) {
	for {
		s := w.fleet.take(ctx, 0, func(s *slot) bool { return s.member && s.process.excused() })
		if s == nil {
			return
		}
		w.log.Printf("%s has stopped for an edit of the ring, and starts again", s.process.id)
		err := w.startShard(ctx, s)
		if w.fleet.release(s); err != nil && ctx.Err() == nil {
			w.fail(err)
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// saturate gives a shard more work than it has workers. In the worse half of the cases none of it ends meanwhile.
func (w *world) saturate(ctx context.Context, f fault, s *slot, say announce) error {
	length, each := f.between(w.lease, 5*w.lease), time.Second
	if f.severity > 0.5 {
		each = length
	}
	say("%s for %s, with reconciles of %s", s.process.id, length, each)
	path := filepath.Join(w.dir, s.process.id+".saturated")
	if err := os.WriteFile(path, []byte(each.String()), 0o600); err != nil {
		return err
	}
	sleep(ctx, length)
	return os.Remove(path)
}
