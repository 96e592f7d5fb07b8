package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/test/testenv"
)

type faultKind string

const (
	sigkill       faultKind = "SIGKILL"
	sigterm       faultKind = "SIGTERM"
	sigstop       faultKind = "SIGSTOP"
	scale         faultKind = "scale"
	cut           faultKind = "cut"
	blackHole     faultKind = "black hole"
	throttling    faultKind = "throttling"
	lostAnswers   faultKind = "lost answers"
	wrongClock    faultKind = "wrong clock"
	compaction    faultKind = "compaction"
	serverRestart faultKind = "server restart"
	shardersDown  faultKind = "sharders down"
	offAndOn      faultKind = "off and on"
	otherCache    faultKind = "other cache"
	ringEdit      faultKind = "ring edit"
	saturation    faultKind = "saturation"
	hotKeys       faultKind = "hot keys"
	otherWeight   faultKind = "other weight"
	drained       faultKind = "drain"
	tableLost     faultKind = "table lost"
)

// basicFaults are those that a ring of any release must bear.
var basicFaults = []faultKind{
	sigkill, sigterm, sigstop, scale, cut, blackHole, throttling, lostAnswers, wrongClock, compaction, serverRestart, shardersDown,
}

var everyFault = slices.Concat(basicFaults, []faultKind{offAndOn, otherCache, ringEdit, saturation, hotKeys, otherWeight, drained})

// announce prints that a fault begins.
type announce func(format string, args ...any)

// apply returns when the fault is over and undone.
func (w *world) apply(ctx context.Context, f fault, say announce) error {
	switch f.kind {
	case scale:
		return w.scale(ctx, f, say)
	case wrongClock:
		w.skewClock(ctx, f, say)
		return nil
	case compaction:
		return w.compact(ctx, f, say)
	case serverRestart:
		return w.restartAPIServer(ctx, f, say)
	case shardersDown:
		return w.stopSharders(ctx, f, say)
	case offAndOn:
		return w.switchOffAndOn(ctx, f, say)
	case otherCache:
		return w.switchCache(ctx, say)
	case ringEdit:
		return w.editRing(ctx, f, say)
	case hotKeys:
		return w.heat(ctx, f, say)
	case drained:
		return w.drain(ctx, f, say)
	case tableLost:
		return w.loseTable(ctx, f, say)
	}
	s := w.fleet.take(ctx, w.victim(ctx, f), isMember)
	if s == nil {
		return nil
	}
	defer w.fleet.release(s)
	switch f.kind {
	case sigkill, sigterm, lostAnswers:
		return w.restartShard(ctx, f, s, say)
	case otherWeight:
		return w.reweigh(ctx, f, s, say)
	case saturation:
		return w.saturate(ctx, f, s, say)
	case sigstop:
		length := f.between(w.lease*4/3, w.lease*2)
		say("%s for %s", s.process.id, length)
		defer s.process.pause()()
		sleep(ctx, length)
	default:
		// Some end before the fence, some between that and the eviction, and some after it.
		length := f.between(w.lease/3, w.lease*2)
		say("%s for %s", s.process.id, length)
		defer s.link.impair(f.kind)()
		sleep(ctx, length)
		if f.kind == throttling {
			awaitGrowth(ctx, &s.link.refusals, 0, w.lease)
		}
	}
	return nil
}

func (w *world) restartShard(ctx context.Context, f fault, s *slot, say announce) error {
	down := f.between(0, w.lease)
	say("%s, back after %s", s.process.id, down)
	if f.kind == lostAnswers {
		// The hand-over finds writes in doubt.
		s.link.impair(f.kind)
		sleep(ctx, time.Second)
	}
	if f.kind == sigkill {
		s.process.kill()
	} else if err := s.process.terminate(ctx); err != nil {
		return err
	}
	if !sleep(ctx, down) {
		return nil
	}
	return w.startShard(ctx, s)
}

func (w *world) scale(ctx context.Context, f fault, say announce) error {
	s := w.fleet.take(ctx, f.pick, w.fleet.toggle)
	if s == nil {
		return nil
	}
	defer w.fleet.release(s)
	if s.member {
		say("%s joins", s.name)
		return w.startShard(ctx, s)
	}
	say("%s leaves", s.process.id)
	return s.process.terminate(ctx)
}

// skewClock leaves the shard free for other faults, which is when a wrong clock would do harm.
func (w *world) skewClock(ctx context.Context, f fault, say announce) {
	members := w.fleet.members()
	s := members[f.pick%len(members)]
	skew := f.between(-time.Hour, time.Hour).Round(time.Second)
	say("%s by %s", s.name, skew)
	before := w.traffic.skewed.Load()
	s.skew.Add(int64(skew))
	defer s.skew.Add(-int64(skew))
	sleep(ctx, w.lease*3/2)
	awaitGrowth(ctx, &w.traffic.skewed, before, 5*w.lease)
}

// compact keeps the shards from watching while etcd moves on and is compacted. It goes on until a
// watch has expired, which other faults can delay.
func (w *world) compact(ctx context.Context, f fault, say announce) error {
	length := f.between(time.Second, w.lease+4*time.Second)
	say("after no shard could watch for %s", length)
	before := w.traffic.compacted.Load()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && ctx.Err() == nil; {
		release := w.traffic.watches.shut()
		sleep(ctx, length)
		length = time.Second
		err := w.compactEtcd(ctx)
		release()
		if err != nil || awaitGrowth(ctx, &w.traffic.compacted, before, 3*time.Second) {
			return err
		}
	}
	return errors.New("no watch has expired")
}

func (w *world) compactEtcd(ctx context.Context) error {
	w.apiServer.RLock()
	defer w.apiServer.RUnlock()
	// The version of a list that no watch cache serves is etcd's revision.
	list := &corev1.ConfigMapList{}
	if err := w.cluster.Client.List(ctx, list, client.InNamespace(namespace), client.Limit(1)); err != nil {
		return err
	}
	url := w.cluster.Env.ControlPlane.Etcd.URL.JoinPath("v3/kv/compaction").String()
	resp, err := http.Post(url, "application/json", strings.NewReader(`{"revision": `+list.ResourceVersion+`}`))
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK && !strings.Contains(string(answer), "has been compacted") {
		return fmt.Errorf("compacting etcd: %s: %s", resp.Status, answer)
	}
	return err
}

func (w *world) restartAPIServer(ctx context.Context, f fault, say announce) error {
	w.apiServer.Lock()
	defer w.apiServer.Unlock()
	down := f.between(0, w.lease)
	say("after %s", down)
	server := w.cluster.Env.ControlPlane.GetAPIServer()
	if err := server.Stop(); err != nil || !sleep(ctx, down) {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	return testenv.Await(ctx, patience, func(ctx context.Context) error {
		return w.cluster.Client.List(ctx, &coordinationv1.LeaseList{}, client.Limit(1))
	})
}

// stopSharders ends both. After a SIGKILL, their successors must also wait for the leader's Lease.
func (w *world) stopSharders(ctx context.Context, f fault, say announce) error {
	w.sharderFault.Lock()
	defer w.sharderFault.Unlock()
	down, signal := f.between(w.lease/2, w.lease*3/2), []faultKind{sigterm, sigkill}[f.pick%2]
	say("by %s, for %s", signal, down)
	for _, sharder := range w.sharders {
		if signal == sigkill {
			sharder.kill()
		} else if err := sharder.terminate(ctx); err != nil {
			return err
		}
	}
	if !sleep(ctx, down) {
		return nil
	}
	return w.startSharders(ctx)
}

// awaitGrowth reports whether the counter got above before in time.
func awaitGrowth(ctx context.Context, counter *atomic.Int64, before int64, timeout time.Duration) bool {
	for deadline := time.Now().Add(timeout); counter.Load() <= before; {
		if time.Now().After(deadline) || !sleep(ctx, 100*time.Millisecond) {
			return false
		}
	}
	return true
}
