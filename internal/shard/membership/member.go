package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/wakeup"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Member is one process's place in a ring. It connects a Machine to the API server and the clock.
type Member struct {
	// Store takes the place of the ControllerRing and the RingAssignment, if it is set before Run.
	Store Store

	opts    Options
	machine *Machine
	client  *apiClient
	journal journal
	arrival arrival

	wake        chan struct{}
	ready       atomic.Pointer[error]
	lockedUntil atomic.Pointer[time.Time]
}

var errStarting = errors.New("the shard has not read its ring and its table yet")

// New returns a Member that has not joined yet. It does no I/O.
func New(config *rest.Config, opts Options, workload Workload, log logr.Logger) (*Member, error) {
	if err := opts.Complete(); err != nil {
		return nil, err
	}
	holder := opts.Name + "_" + string(uuid.NewUUID())
	client, err := newAPIClient(config, opts, holder)
	if err != nil {
		return nil, fmt.Errorf("making the shard's client: %w", err)
	}
	m := &Member{
		opts: opts, machine: NewMachine(opts, holder, workload), client: client,
		journal: newJournal(opts, log), wake: make(chan struct{}, 1), arrival: arrival{wake: make(chan struct{}, 1)},
	}
	m.ready.Store(&errStarting)
	return m, nil
}

// Run takes part in the ring until ctx ends, and then drains while it goes on renewing, releases
// its Lease and returns nil. If work is still Busy twice the drain timeout after its partition was
// taken away, it returns an error without releasing, and the process must exit. Run may be called once.
func (m *Member) Run(ctx context.Context) error {
	m.machine.opts.Pod = markContainer(m.machine.holder, m.journal.log)
	var goroutines sync.WaitGroup
	io, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		cancel()
		goroutines.Wait()
		m.client.dialer.CloseAll()
	}()
	rings, tables := make(chan sighting[*v1alpha1.ControllerRing]), make(chan sighting[*protocol.Table])
	store := m.Store
	if store == nil {
		store = m.watchObjects
		goroutines.Go(func() { m.arrive(io) })
	}
	goroutines.Go(func() { store(io, sender(io, rings), sender(io, tables)) })

	var (
		ring              *v1alpha1.ControllerRing
		ringErr, tableErr = errStarting, errStarting
		following         bool
		inFlight          *Request
		results           = make(chan Result, 1)
		stop              = ctx.Done()
		timer             = time.NewTimer(0)
	)
	defer timer.Stop()
	for {
		// A shard that cannot see the table must not join. Once it has, a broken watch only delays it.
		if following = following || tableErr == nil; following {
			m.machine.SeeRing(ring)
		}
		if until := m.lockedUntil.Swap(nil); until != nil {
			m.machine.SeeLock(time.Now(), *until)
		}
		d := m.machine.Decide(time.Now())
		m.publish(cmp.Or(ringErr, tableErr))
		if d.Finished {
			m.journal.finish(m.machine)
			return d.Err
		}
		if d.Request != nil {
			inFlight = d.Request
			goroutines.Go(func() { results <- m.client.do(io, d.Request) })
		}
		if timer.Stop(); !d.Wake.IsZero() {
			timer.Reset(time.Until(d.Wake))
		}

		select {
		case <-stop:
			stop = nil
			m.machine.Stop()
		case s := <-rings:
			if ringErr = s.err; s.err == nil && (ring == nil || s.object == nil || s.object.ResourceVersion != ring.ResourceVersion) {
				ring = s.object
			}
		case s := <-tables:
			if tableErr = s.err; s.err == nil {
				m.machine.SeeTable(s.object)
			}
		case res := <-results:
			m.machine.Done(time.Now(), inFlight, res)
		case <-m.wake:
		case <-timer.C:
		}
	}
}

// publish shows the machine's state in Ready, the log and the metrics.
func (m *Member) publish(watchErr error) {
	standby, why := m.machine.Waiting()
	if why != nil && watchErr != nil && m.machine.ring == nil && !m.machine.stopping {
		why = watchErr
	}
	m.journal.note(m.machine, why)
	m.arrival.see(m.machine, why)
	if standby {
		why = nil
	}
	m.ready.Store(&why)
}

// Wake says that the workload's Ready or Busy may have changed. It never blocks.
func (m *Member) Wake() {
	wakeup.Send(m.wake)
}

// SeeLock takes the time until which the ring holds the leader lock. It never blocks.
func (m *Member) SeeLock(until time.Time) {
	m.lockedUntil.Store(&until)
	m.Wake()
}

// Leases returns a client that never queues behind the workload's requests.
func (m *Member) Leases() coordinationclient.LeasesGetter { return m.client.leases }

// Connection is that of Leases. It is neither fenced nor limited in rate.
func (m *Member) Connection() (*rest.Config, *http.Client) { return m.client.config, m.client.http }

// Holder identifies this process on its Lease.
func (m *Member) Holder() string { return m.client.holder }

// CutOff reports whether the shard has lost the right to write. Like Writable, it holds after a pause.
func (m *Member) CutOff() bool { return m.machine.CutOff(time.Now()) }

// Writable reports whether the shard may write right now. It takes no lock, and does not rely on
// Run having been scheduled, so it holds in a process that has just been paused.
func (m *Member) Writable() bool { return m.machine.Writable(time.Now()) }

// WriteInDoubt says that a write in these partitions may still commit, so they stay held for a third
// of the lease duration. It must be called before the work that made the write stops being Busy.
func (m *Member) WriteInDoubt(set partition.Set) {
	m.machine.WriteInDoubt(set)
	m.Wake()
}

// Ready returns nil if the shard is a member, or stands by for a process of the
// same name. Otherwise it returns what the shard waits for.
func (m *Member) Ready() error { return *m.ready.Load() }
