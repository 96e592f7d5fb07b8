package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ringshard/ringshard/test/chaos/checker"
	"github.com/ringshard/ringshard/test/testenv"
)

// process is one run of a shard, a sharder or the unsharded program. It fails the run if it ends
// unasked, other than for a lost leadership or an edit of the ring.
type process struct {
	*testenv.Manager
	id      string
	journal *checker.Journal
	doomed  atomic.Bool
}

// excuses are what a process may exit with. A lost leadership is none for a shard.
var excuses = regexp.MustCompile(`(sharder|unsharded): leader election lost|` + testenv.RestartRequest)

// excused reports whether the process has exited with an excuse.
func (p *process) excused() bool {
	select {
	case <-p.Done():
		return excuses.MatchString(p.Output())
	default:
		return false
	}
}

// await returns once the probe passes, or the process has exited with an excuse.
func (p *process) await(ctx context.Context, probe string) error {
	return testenv.Await(ctx, patience, func(ctx context.Context) error {
		if err := p.Probe(ctx, probe); err != nil && !p.excused() {
			return fmt.Errorf("%s fails %s: %w", p.id, probe, err)
		}
		return nil
	})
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
	if code := p.ExitCode(); code != 0 && !p.excused() {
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
	// stopRestarts is nil until the first sharders have started.
	stopRestarts func()
}

func (ps *processes) newID(name string) string { return fmt.Sprintf("%s.%d", name, ps.serial.Add(1)) }

func (ps *processes) killAll() {
	if ps.stopRestarts != nil {
		ps.stopRestarts()
	}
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
		if code := p.ExitCode(); !p.doomed.Load() && !p.excused() {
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
	for i := range w.sharders {
		if err := w.startSharder(ctx, i); err != nil {
			return err
		}
	}
	if w.processes.stopRestarts == nil {
		ctx, cancel := context.WithCancel(ctx)
		var restarting sync.WaitGroup
		restarting.Go(func() { w.restartSharders(ctx) })
		w.processes.stopRestarts = func() { cancel(); restarting.Wait() }
	}
	return nil
}

func (w *world) startSharder(ctx context.Context, i int) error {
	w.apiServer.RLock()
	defer w.apiServer.RUnlock()
	m, err := w.cluster.RunSharderFrom(ctx, w.sharderBinary, w.sharderKubeconfig, "--leader-elect")
	if err == nil {
		w.sharders[i] = w.adopt(w.processes.newID("sharder"), m, func() {})
	}
	return err
}

// restartSharders does what the kubelet would for a sharder that has lost its leadership.
func (w *world) restartSharders(ctx context.Context) {
	for sleep(ctx, 250*time.Millisecond) {
		w.sharderFault.Lock()
		for i, p := range w.sharders {
			if !p.excused() {
				continue
			}
			w.log.Printf("%s has lost its leadership, and starts again", p.id)
			if err := w.startSharder(ctx, i); err != nil && ctx.Err() == nil {
				w.fail(err)
			}
		}
		w.sharderFault.Unlock()
	}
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
		args := []string{"--ring=" + ring, "--shard-name=" + s.name}
		if s.weight != 0 {
			args = append(args, fmt.Sprint("--shard-weight=", s.weight))
		}
		m, err = w.runController(s.binary, kubeconfig, id, args...)
	}
	if err != nil {
		link.Close()
		return err
	}
	s.process, s.link = w.adopt(id, m, link.Close), link
	return s.process.await(ctx, "/healthz")
}

// startReadyShard waits for the shard too, and starts it again if it asks: restartShards cannot take the slot meanwhile.
func (w *world) startReadyShard(ctx context.Context, s *slot) error {
	for {
		if err := w.startShard(ctx, s); err != nil {
			return err
		}
		if err := s.process.await(ctx, "/readyz"); err != nil || !s.process.excused() {
			return err
		}
	}
}

// startUnsharded starts the program as a plain controller. It has no link: nothing would make up for
// what a link does to it.
func (w *world) startUnsharded(ctx context.Context) (*process, error) {
	w.apiServer.RLock()
	defer w.apiServer.RUnlock()
	id := w.processes.newID("unsharded")
	m, err := w.runController(w.shardBinary(), w.cluster.Kubeconfig, id)
	if err != nil {
		return nil, err
	}
	p := w.adopt(id, m, func() {})
	return p, p.await(ctx, "/readyz")
}

func (w *world) runController(binary, kubeconfig, id string, args ...string) (*testenv.Manager, error) {
	return w.cluster.WithEnv(fmt.Sprint("RINGSHARD_EMBEDDED=", w.embedded)).RunManager(binary, kubeconfig, append(args,
		"--lease-duration="+w.lease.String(), "--drain-timeout="+(w.lease/2).String(), "--journal="+w.dir, "--process="+id)...)
}
