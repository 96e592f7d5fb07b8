package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/supervisor/child"
	"github.com/ringshard/ringshard/internal/shard/supervisor/restart"
)

// ErrUnsupported is why Run cannot work on this system, or nil.
var ErrUnsupported error

// Run is the life of a supervised shard, and takes over the process's signals and orphans. It ends at
// SIGTERM or SIGINT, or when the child ends by itself, and returns the status to exit with. opts must
// be complete. servers describes the probes, the metrics and the logger.
func Run(ctx context.Context, config *rest.Config, opts Options, servers manager.Options) (status int, err error) {
	if err := child.Adopt(); err != nil {
		return 0, err
	}
	// The signals stay caught to the end, so that a second one does not cut the drain short.
	staying, _ := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	staying, leave := context.WithCancel(staying)
	defer leave()
	// Ctrl-Z would pause the supervisor, and leave the child at work with no fence.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTSTP)

	w := &workload{
		opts: opts, log: servers.Logger.WithValues("ring", opts.Ring, "shard", opts.Name), staying: staying, leave: leave,
		policy: restart.Policy{Delay: opts.RestartDelay, DrainTimeout: opts.DrainTimeout},
		wake:   make(chan struct{}, 1), signals: make(chan os.Signal, 16),
	}
	signal.Notify(w.signals, child.Forwarded...)
	if w.member, err = membership.New(config, opts.Options, w, servers.Logger); err != nil {
		return 0, err
	}
	mgr, err := manager.New(config, servers)
	if err != nil {
		return 0, err
	}
	ready := func(*http.Request) error { return cmp.Or(w.member.Ready(), w.member.Unanswered()) }
	if err := cmp.Or(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ring", ready)); err != nil {
		return 0, err
	}
	exportMetrics(opts.Ring)
	if !slices.ContainsFunc(slices.Concat(opts.Command, os.Environ()), func(word string) bool { return strings.Contains(word, Placeholder) }) {
		w.log.Info("No argument or variable has " + Placeholder + ": unless the program reads " + SelectorVariable + ", every shard works on every object")
	}

	// All else outlasts the membership, which needs the child to be stopped before it can end.
	running, finish := context.WithCancel(context.WithoutCancel(ctx))
	var goroutines sync.WaitGroup
	var serveErr error
	goroutines.Go(func() { child.ReapOrphans(running) })
	goroutines.Go(func() { w.supervise(running) })
	goroutines.Go(func() {
		defer leave()
		if err := mgr.Start(running); err != nil {
			serveErr = fmt.Errorf("serving probes and metrics: %w", err)
		}
	})
	err = w.member.Run(staying)
	finish()
	goroutines.Wait()
	return w.status, cmp.Or(w.failure, err, serveErr)
}
