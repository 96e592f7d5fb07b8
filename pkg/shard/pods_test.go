package shard_test

import (
	"context"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/ringshard/ringshard/test/testenv"
)

// pod is a replica that is started again whenever it exits, as a kubelet would.
type pod struct {
	first   *testShard
	current atomic.Pointer[testShard]
	// proxy is the pod's way to the API server.
	proxy *testenv.Proxy
	// exits has the error of each end that nobody asked for.
	exits  notes[error]
	cancel context.CancelFunc
	done   chan struct{}
}

func (r *testRing) keepRunning(name string, setup func(*testShard) error, adjust ...func(*shardSettings)) *pod {
	GinkgoHelper()
	proxy, viaProxy := through()
	adjust = append([]func(*shardSettings){viaProxy}, adjust...)
	first, err := r.prepare(name, setup, adjust...)
	Expect(err).NotTo(HaveOccurred())
	running, cancel := context.WithCancel(ctx)
	p := &pod{first: first, proxy: proxy, cancel: cancel, done: make(chan struct{})}
	p.current.Store(first)
	go func() {
		defer GinkgoRecover()
		defer close(p.done)
		next := first
		wait.UntilWithContext(running, func(running context.Context) {
			var err error
			if next == nil {
				next, err = r.prepare(name, setup, adjust...)
			}
			if err == nil {
				p.current.Store(next)
				next.run(running)
				err = next.err
			}
			if next = nil; running.Err() == nil {
				p.exits.add(err)
			}
		}, 200*time.Millisecond)
	}()
	r.shards = append(r.shards, first)
	DeferCleanup(func() {
		cancel()
		Eventually(p.done).Should(BeClosed())
	})
	return p
}

// process returns the one that was started last.
func (p *pod) process() *testShard { return p.current.Load() }

func (p *pod) stop() {
	GinkgoHelper()
	p.first.forget()
	p.cancel()
	Eventually(p.done).Should(BeClosed())
	Expect(p.process().err).NotTo(HaveOccurred())
}

// kill ends the pod with no word to the API server.
func (p *pod) kill() {
	p.first.forget()
	p.proxy.Cut()
	p.cancel()
}

// The timing of a deployment's pods.
const (
	podLease = 8 * time.Second
	podDrain = 2 * time.Second
)

// pod adds a replica under leader election, so that with no ring the first works and the others stand by.
func (d *deployment) pod(name string, setup func(*testShard) error, adjust ...func(*shardSettings)) *pod {
	GinkgoHelper()
	first := len(d.shards) == 0
	if first && d.mode != unsharded {
		d.apply()
	}
	p := d.keepRunning(name, setup, append([]func(*shardSettings){d.settings, func(s *shardSettings) {
		s.LeaseDuration, s.DrainTimeout = podLease, podDrain
		s.manager.LeaderElection, s.manager.LeaderElectionReleaseOnCancel = true, true
		s.manager.LeaderElectionNamespace, s.manager.LeaderElectionID = d.name, "leader"
		s.manager.LeaseDuration, s.manager.RenewDeadline, s.manager.RetryPeriod = new(podLease), new(podLease*5/8), new(podLease/32)
	}}, adjust...)...)
	if first && d.mode == unsharded {
		Eventually(p.first.Elected()).Should(BeClosed())
	}
	return p
}
