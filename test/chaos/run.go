package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ringshard/ringshard/test/chaos/checker"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	// ring is the checksum example's: Secrets that control ConfigMaps.
	ring         = "checksum"
	namespace    = "chaos"
	defaultLease = 6 * time.Second
	patience     = 2 * time.Minute
)

type options struct {
	seed                 uint64
	duration, gap, lease time.Duration
	kinds                []faultKind
	// race, steps and patches say how the shard program is built.
	race, steps bool
	patches     []patch
	// whole is the ring's cache mode. Once faults have begun, world.cacheFault guards it.
	whole bool
	// chores says that the shards have retries and background work. The faults must then be unforcedFaults.
	chores bool
	// embedded says that there is no sharder.
	embedded bool
	// old is the release to upgrade from, if any.
	old         release
	shardsFirst bool
	// until is a kind of violation at which the run ends at once, if any.
	until checker.Kind
	// script, if set, runs before the faults of the schedule.
	script func(context.Context, *world)
	out    io.Writer
}

// world is all that a run consists of.
type world struct {
	options
	log *log.Logger
	// dir has the journals and the logs.
	dir     string
	journal *checker.Journal
	cluster *testenv.Cluster
	users   *users
	fleet   fleet
	traffic traffic
	// fail ends the run early.
	fail context.CancelCauseFunc

	// apiServer is locked for a restart, and read-locked while a process starts, which needs it.
	apiServer sync.RWMutex
	// sharderFault lets one fault at a time have the sharders.
	sharderFault      sync.Mutex
	sharders          [2]*process
	sharderBinary     string
	sharderKubeconfig string
	// These each keep two faults of one kind apart.
	rollout, cacheFault, heatFault, drainFault sync.Mutex
	processes                                  processes
}

// run returns what judge makes of the outcome. The logs are kept if that is an error.
func run(ctx context.Context, opts options, judge func(outcome) error) (err error) {
	if opts.gap <= 0 || opts.duration/opts.gap < time.Duration(len(opts.kinds)) {
		return fmt.Errorf("%s with a gap of %s has no room for all %d kinds of fault: raise --duration or lower --gap", opts.duration, opts.gap, len(opts.kinds))
	}
	w := &world{options: opts, log: log.New(opts.out, "", log.Ltime)}
	if w.dir, err = os.MkdirTemp("", "ringshard-chaos-"); err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w\nThe seed was %d. The journals and logs are in %s", err, opts.seed, w.dir)
		} else {
			err = errors.Join(err, os.RemoveAll(w.dir))
		}
	}()
	w.log.Printf("Seed %d: %d faults in %s", opts.seed, opts.duration/opts.gap, opts.duration)
	result, err := w.play(ctx)
	if ctx.Err() != nil || result.faults == nil {
		return errors.Join(err, ctx.Err())
	}
	records, loadErr := checker.Load(w.dir)
	result.Report, result.longestSilence = w.check(records)
	result.Violations = append(result.Violations, result.final...)
	result.print(opts.out)
	return errors.Join(err, loadErr, judge(result))
}

// check also returns for how long the ring was green while a change waited.
func (w *world) check(records []checker.Record) (checker.Report, time.Duration) {
	report := checker.Check(records)
	silent, longest := checker.CheckGreen(records, w.longestSilence())
	report.Violations = append(report.Violations, silent...)
	return report, longest
}

// play sets the world up, puts it through the faults, lets it settle and takes it down.
func (w *world) play(ctx context.Context) (result outcome, err error) {
	ctx, w.fail = context.WithCancelCause(ctx)
	defer w.fail(nil)
	if err := w.buildShard(ctx); err != nil {
		return result, err
	}
	if w.journal, err = checker.Open(w.dir, checker.User); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, w.journal.Close()) }()
	if w.cluster, err = testenv.Start(w.configure); err != nil {
		return result, err
	}
	defer func() {
		w.processes.killAll()
		err = errors.Join(err, w.cluster.Stop())
	}()
	if err := w.populate(ctx); err != nil {
		return result, errors.Join(err, context.Cause(ctx))
	}

	lookoutCtx, stopLookout := context.WithCancel(ctx)
	var lookout sync.WaitGroup
	defer lookout.Wait()
	defer stopLookout()
	lookout.Go(func() { w.observe(lookoutCtx) })
	lookout.Go(func() { w.restartShards(lookoutCtx) })

	usersCtx, stopUsers := context.WithCancel(ctx)
	var working sync.WaitGroup
	defer working.Wait()
	defer stopUsers()
	working.Go(func() { w.users.work(usersCtx) })
	if w.until != "" {
		working.Go(func() { w.endOnViolation(usersCtx) })
	}
	var upgrading sync.WaitGroup
	if w.old != (release{}) {
		upgrading.Go(func() {
			if err := w.upgrade(ctx); err != nil {
				w.fail(err)
			}
		})
	}
	if w.script != nil {
		w.script(ctx, w)
	}
	result.faults = w.inflict(ctx, schedule(w.options))
	upgrading.Wait()
	stopUsers()
	working.Wait()

	result.changes, result.traffic = w.users.changes, &w.traffic
	if errors.Is(context.Cause(ctx), errReported) {
		return result, nil
	}
	result.final, err = w.settle(ctx)
	return result, errors.Join(context.Cause(ctx), err)
}

func (w *world) configure(env *envtest.Environment) {
	if env.CRDDirectoryPaths = []string{w.first().crds()}; w.embedded {
		testenv.WithoutCRDs(env)
	}
	server := env.ControlPlane.GetAPIServer()
	// envtest would make new keys at each restart.
	server.CertDir = filepath.Join(w.dir, "certs")
	_ = os.Mkdir(server.CertDir, 0o700) // The start fails without it.
	// The watch cache hides a compaction from watchers. So ConfigMaps go without, and Secrets keep it.
	server.Configure().Set("watch-cache-sizes", "configmaps#0")
}

// install makes the ring, and starts its sharders.
func (w *world) install(ctx context.Context) (err error) {
	if w.sharderKubeconfig, err = w.cluster.InstallFrom(w.first().overlay("sharder")); err != nil {
		return err
	}
	if _, err := w.cluster.InstallFrom(w.first().overlay("checksum-controller")); err != nil {
		return err
	}
	// The shards make up requests in the other two namespaces, and would skip them if the ring did not select those.
	if err := w.patchRing(ctx, `{"spec": {"cache": %q, "maxWait": %q, "rebalanceDelay": "1s",
		"namespaceSelector": {"matchExpressions": [{"key": %q, "operator": "In", "values": [%q, "filler", "hot"]}]}}}`,
		w.cache(), w.maxWait(), corev1.LabelMetadataName, namespace); err != nil {
		return err
	}
	w.sharderBinary = w.first().sharder
	return w.startSharders(ctx)
}

// populate returns when the first objects exist and the first shards share the ring.
func (w *world) populate(ctx context.Context) error {
	if err := w.cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}); err != nil {
		return err
	}
	w.users = newUsers(w.cluster.Client, w.journal, w.seed)
	if err := w.users.populate(ctx); err != nil {
		return err
	}
	if !w.embedded {
		if err := w.install(ctx); err != nil {
			return err
		}
	}
	w.fleet.init(w.first().shard)
	for _, s := range w.fleet.members() {
		if err := w.startShard(ctx, s); err != nil {
			return err
		}
	}
	return testenv.Await(ctx, patience, w.balanced)
}

func (w *world) balanced(ctx context.Context) error {
	var names []string
	for _, s := range w.fleet.members() {
		names = append(names, s.name)
	}
	_, err := w.cluster.Settled(ctx, w.ringID(), names...)
	return err
}

// settle waits for a balanced ring and right objects, and returns those that stay wrong.
func (w *world) settle(ctx context.Context) (wrong []checker.Violation, err error) {
	var said time.Time
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && sleep(ctx, 500*time.Millisecond); {
		secrets, configMaps := &corev1.SecretList{}, &corev1.ConfigMapList{}
		if err := errors.Join(
			w.cluster.Client.List(ctx, secrets, client.InNamespace(namespace)),
			w.cluster.Client.List(ctx, configMaps, client.InNamespace(namespace)),
		); err != nil {
			return nil, err
		}
		if wrong, err = checker.CheckFinal(secrets.Items, configMaps.Items), w.balanced(ctx); err == nil && len(wrong) == 0 {
			w.log.Print("The ring is balanced, and every object is right")
			break
		}
		if time.Since(said) > 5*time.Second {
			said = time.Now()
			w.log.Printf("Waiting for the ring to settle: %d objects are wrong; %v", len(wrong), cmp.Or(err, errors.New("it is balanced")))
		}
	}
	if err != nil {
		err = fmt.Errorf("the ring has not settled: %w", err)
	}
	return wrong, err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
