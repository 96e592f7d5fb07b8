package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/ringshard/ringshard/test/chaos/checker"
	"github.com/ringshard/ringshard/test/testenv"
)

// process is one run of a shard or a sharder. It fails the run if it ends unasked.
type process struct {
	*testenv.Manager
	id      string
	journal *checker.Journal
	doomed  atomic.Bool
}

func (p *process) kill() {
	p.doomed.Store(true)
	p.journal.Append(checker.Record{Op: checker.OpKill, Process: p.id})
	p.Kill()
}

// terminate returns an error unless the process ends cleanly on SIGTERM.
func (p *process) terminate(ctx context.Context) error {
	p.doomed.Store(true)
	p.Signal(syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case <-ctx.Done():
		return fmt.Errorf("%s has not ended on SIGTERM: %w", p.id, ctx.Err())
	case <-p.Done():
	}
	if code := p.ExitCode(); code != 0 {
		return fmt.Errorf("%s ended on SIGTERM with exit code %d", p.id, code)
	}
	return nil
}

func (p *process) pause() (resume func()) {
	p.journal.Append(checker.Record{Op: checker.OpPause, Process: p.id})
	p.Signal(syscall.SIGSTOP)
	return func() {
		p.Signal(syscall.SIGCONT)
		p.journal.Append(checker.Record{Op: checker.OpResume, Process: p.id})
	}
}

// processes are those that have not ended yet.
type processes struct {
	serial   atomic.Int64
	watchers sync.WaitGroup
	mu       sync.Mutex
	running  []*process
}

func (ps *processes) newID(name string) string { return fmt.Sprintf("%s.%d", name, ps.serial.Add(1)) }

func (ps *processes) killAll() {
	ps.mu.Lock()
	running := slices.Clone(ps.running)
	ps.mu.Unlock()
	for _, p := range running {
		p.kill()
	}
	ps.watchers.Wait()
}

// adopt watches a process. When that has ended, its log is saved and ended is called.
func (w *world) adopt(id string, m *testenv.Manager, ended func()) *process {
	p, ps := &process{Manager: m, id: id, journal: w.journal}, &w.processes
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.running = append(ps.running, p)
	ps.watchers.Go(func() {
		defer ended()
		if code := p.ExitCode(); !p.doomed.Load() {
			w.fail(fmt.Errorf("%s ended by itself, with exit code %d", id, code))
		}
		if err := os.WriteFile(filepath.Join(w.dir, id+".log"), []byte(p.Output()), 0o600); err != nil {
			w.fail(err)
		}
		ps.mu.Lock()
		defer ps.mu.Unlock()
		ps.running = slices.DeleteFunc(ps.running, func(other *process) bool { return other == p })
	})
	return p
}

func (w *world) startSharders(ctx context.Context) error {
	w.apiServer.RLock()
	defer w.apiServer.RUnlock()
	for i := range w.sharders {
		m, err := w.cluster.RunSharder(ctx, w.sharderKubeconfig, "--leader-elect")
		if err != nil {
			return err
		}
		w.sharders[i] = w.adopt(w.processes.newID("sharder"), m, func() {})
	}
	return nil
}

// startShard starts a process in the slot, behind a new link. It does not wait for it to join.
func (w *world) startShard(ctx context.Context, s *slot) error {
	w.apiServer.RLock()
	defer w.apiServer.RUnlock()
	id := w.processes.newID(s.name)
	link, err := newLink(w, id, &s.skew)
	if err != nil {
		return err
	}
	var m *testenv.Manager
	kubeconfig, err := link.Kubeconfig(w.cluster.Dir)
	if err == nil {
		m, err = w.cluster.RunManager(w.shardBinary(), kubeconfig, "--ring="+ring, "--shard-name="+s.name,
			"--lease-duration="+w.lease.String(), "--drain-timeout="+(w.lease/2).String(), "--journal="+w.dir, "--process="+id)
	}
	if err != nil {
		link.Close()
		return err
	}
	s.process, s.link = w.adopt(id, m, link.Close), link
	return testenv.Await(ctx, patience, func(ctx context.Context) error { return m.Probe(ctx, "/healthz") })
}
