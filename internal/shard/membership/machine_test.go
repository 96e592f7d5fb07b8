package membership

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// bench is a Machine with the default timing, its Workload, and a Lease that nobody else writes.
type bench struct {
	*Machine
	now      time.Time
	last     Decision
	stored   protocol.Lease
	writes   int
	offline  bool
	notReady error

	assigned         Grant
	running, aborted partition.Set
	loading          partition.Set
	step             int
	yielded          partition.Set
}

func (b *bench) Ready() error            { return b.notReady }
func (b *bench) Abort(set partition.Set) { b.aborted = b.aborted.Union(set.Intersect(b.running)) }
func (b *bench) Progress() Progress {
	b.yielded = b.yielded.Union(b.assigned.Offered.Minus(b.running))
	return Progress{Loading: b.loading.Intersect(b.assigned.Partitions), Step: b.step, Yielded: b.yielded, Quiet: b.assigned.Pinned.Minus(b.running)}
}

func (b *bench) Assign(g Grant) { b.assigned, b.yielded = g, b.yielded.Intersect(g.Partitions) }

func (b *bench) Busy() partition.Set {
	if b.assigned.Fenced {
		return b.running
	}
	return b.running.Minus(b.assigned.Partitions)
}

var testRing = &v1alpha1.ControllerRing{
	ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "ring"},
	Spec:       v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, LeaseNamespace: "ns", Partitions: 8},
}

func newBench() *bench {
	b := &bench{now: time.Unix(1000, 0)}
	b.Machine = NewMachine(Options{Ring: "r", Name: "a", LeaseDuration: DefaultLeaseDuration, DrainTimeout: DefaultDrainTimeout, Offers: true}, "p", b)
	b.SeeRing(testRing)
	return b
}

func (b *bench) give(set partition.Set) { b.offer(set, partition.Set{}) }

func (b *bench) offer(granted, offered partition.Set) {
	table := protocol.NewTable(testRing)
	table.UID, table.Generation, table.Rows = "t", 1, []protocol.Row{{LeaseUID: "lease", Granted: granted, Releasing: offered, Offered: offered}}
	if b.table != nil {
		table.Generation += b.table.Generation
	}
	b.SeeTable(table)
	b.pass(drainGrace)
}

// pass lets time go by, with a Decide only when the Machine has asked for one.
func (b *bench) pass(d time.Duration) {
	for end := b.now.Add(d); ; {
		b.last = b.Decide(b.now)
		switch req := b.last.Request; {
		case req != nil && b.offline:
			b.Done(b.now, req, Result{Outcome: protocol.Failed, Err: errors.New("offline")})
		case req != nil:
			b.writes++
			b.stored = req.Lease
			b.stored.UID, b.stored.Version = "lease", strconv.Itoa(b.writes)
			b.Done(b.now, req, Result{Lease: b.stored})
		case b.last.Wake.IsZero() || b.last.Wake.After(end):
			b.now = end
			return
		default:
			b.now = b.last.Wake
		}
	}
}

func TestMachine(t *testing.T) {
	all, one := partition.First(8), partition.Of(7)
	// Each story starts with all partitions granted and work running in one.
	for name, story := range map[string]func(b *bench, check func(bool, string)){
		"a drain that hangs": func(b *bench, check func(bool, string)) {
			b.give(partition.Set{})
			check(b.stored.Report.Held == one, "reports at once what is still busy")
			b.pass(9 * time.Second)
			check(b.aborted.Empty(), "lets it run for the drain timeout")
			b.pass(10 * time.Second)
			check(b.aborted == one && !b.last.Finished && b.Writable(b.now), "cancels it, and goes on renewing")
			b.pass(time.Second)
			check(b.last.Err != nil && !b.Writable(b.now) && !b.stored.Ended(), "gives up without releasing")
		},
		"an offer that is declined": func(b *bench, check func(bool, string)) {
			b.offer(partition.Set{}, all)
			check(b.stored.Report.Held == one && b.assigned.Offered == one, "frees at once what is quiet")
			b.pass(10 * time.Second)
			check(b.assigned == Grant{Ring: testRing, Partitions: one, Pinned: one} && b.stored.Report.Pinned == one, "pins the rest")
			b.pass(time.Minute)
			check(b.aborted.Empty() && b.Writable(b.now), "and works on in it, with no sharder")
			b.running = partition.Set{}
			b.pass(time.Minute)
			check(b.stored.Report.Pinned == one, "keeps the pin until the table has answered it")
			b.give(one)
			check(b.stored.Report.Pinned.Empty() && b.assigned.Partitions == one, "and then lifts it")
		},
		"an offer of what the shard has freed": func(b *bench, check func(bool, string)) {
			b.give(one)
			b.offer(partition.Set{}, all)
			check(b.assigned.Partitions == one, "takes nothing up, since another may have had it in a skipped table")
		},
		"an offer to a workload that cannot decline": func(b *bench, check func(bool, string)) {
			b.opts.Offers = false
			b.offer(partition.Set{}, all)
			b.pass(10 * time.Second)
			check(b.assigned.Partitions.Empty() && b.aborted == one, "is a revocation")
		},
		"a stop with a pin": func(b *bench, check func(bool, string)) {
			b.offer(partition.Set{}, all)
			b.pass(10 * time.Second)
			b.Stop()
			b.pass(10 * time.Second)
			check(b.assigned == Grant{Ring: testRing, Stopping: true} && b.aborted == one && b.stored.Report.Pinned.Empty(), "is forced")
		},
		"a fence": func(b *bench, check func(bool, string)) {
			check(b.Writable(b.now.Add(9*time.Second)) && !b.Writable(b.now.Add(10*time.Second)), "needs no Decide to run out")
			b.offline = true
			b.pass(10 * time.Second)
			check(b.assigned.Fenced && b.aborted == one, "cancels everything")
			b.offline = false
			b.pass(2 * time.Second)
			check(b.assigned.Fenced && !b.Writable(b.now), "lasts while work is running")
			b.running = partition.Set{}
			b.pass(0)
			check(b.assigned == Grant{Ring: testRing, Partitions: all} && b.Writable(b.now), "is then lifted")
		},
		"a slow renewal": func(b *bench, check func(bool, string)) {
			sent := b.now.Add(3 * time.Second)
			req := b.Decide(sent).Request
			b.Done(sent.Add(5*time.Second), req, Result{Lease: req.Lease})
			b.Decide(sent.Add(5 * time.Second))
			check(b.Writable(sent.Add(9*time.Second)) && !b.Writable(sent.Add(10*time.Second)), "counts from when it was sent")
		},
		"a write in doubt at shutdown": func(b *bench, check func(bool, string)) {
			b.Stop()
			b.pass(19 * time.Second)
			b.WriteInDoubt(one)
			b.running = partition.Set{}
			b.pass(5 * time.Second)
			check(!b.stored.Ended() && b.stored.Report.Held == one && !b.last.Finished, "is waited for, beyond the drain timeout")
			b.pass(time.Second)
			check(b.stored.Ended() && b.last.Finished && b.last.Err == nil, "but not for ever")
		},
		"a short reconcile at a revocation": func(b *bench, check func(bool, string)) {
			b.pass(time.Second)
			writes, table := b.writes, *b.table
			table.Rows = nil
			b.SeeTable(&table)
			b.pass(drainGrace / 2)
			b.running = partition.Set{}
			b.pass(0)
			check(b.stored.Report.Held.Empty() && b.writes == writes+1, "shares one report with the rest")
		},
		"a load": func(b *bench, check func(bool, string)) {
			b.loading = partition.Of(1)
			b.pass(reportGap)
			check(b.stored.Report.Loading == b.loading, "is reported at once")
			writes := b.writes
			b.step = 2
			b.pass(reportGap)
			check(b.writes == writes, "but another step is no news")
			b.loading = partition.Set{}
			b.pass(0)
			check(b.stored.Report.Loading.Empty() && b.stored.Report.Step == 2, "its end is")
		},
		"a stop in steps": func(b *bench, check func(bool, string)) {
			b.step, b.loading = 2, partition.Of(0)
			b.pass(0)
			b.Stop()
			b.pass(time.Second)
			check(b.stored.Report.Leaving && b.assigned.Partitions == all.Minus(partition.Of(0)), "keeps what is open")
			b.give(partition.First(4))
			b.give(all)
			check(b.assigned.Partitions == partition.Of(1, 2, 3), "loses what is revoked, and gains nothing")
			b.running = partition.Set{}
			b.pass(18 * time.Second)
			check(!b.last.Finished && b.Writable(b.now), "waits for the rest")
			b.pass(time.Second)
			check(b.stored.Ended() && b.last.Finished && b.last.Err == nil, "for two drain timeouts")
		},
		"a stop in steps whose ring goes": func(b *bench, check func(bool, string)) {
			b.step = 2
			b.pass(0)
			b.Stop()
			b.pass(time.Second)
			b.SeeRing(nil)
			b.pass(0)
			check(b.assigned.Partitions.Empty(), "waits for nothing")
		},
		"a stop in steps whose workload no longer asks for them": func(b *bench, check func(bool, string)) {
			b.step = 2
			b.Stop()
			b.pass(time.Second)
			b.step = 0
			b.pass(0)
			check(b.assigned.Partitions.Empty(), "waits for nothing")
		},
		"another ring's table": func(b *bench, check func(bool, string)) {
			table := *b.table
			table.RingUID = "other"
			b.SeeTable(&table)
			b.pass(0)
			check(b.assigned.Partitions.Empty(), "grants nothing")
		},
		"a change for other shards": func(b *bench, check func(bool, string)) {
			writes := b.writes
			b.give(all)
			check(b.writes == writes, "costs no write")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			b.give(all)
			b.running = one
			story(b, func(ok bool, claim string) {
				t.Helper()
				if !ok {
					t.Fatalf("not true: %s", claim)
				}
			})
		})
	}
}

func TestJoinsOnlyWhenTheWorkloadIsReady(t *testing.T) {
	b := newBench()
	b.notReady = errors.New("loading")
	b.pass(time.Minute)
	if _, why := b.Waiting(); b.assigned.Ring != testRing || b.writes != 0 || !errors.Is(why, b.notReady) {
		t.Fatalf("assigned %+v, wrote %d times, waits for %v", b.assigned, b.writes, why)
	}
	b.notReady = nil
	b.pass(0)
	if _, why := b.Waiting(); why != nil || b.writes != 1 {
		t.Fatalf("wrote %d times, waits for %v", b.writes, why)
	}
}

func TestReportNeverHidesWork(t *testing.T) {
	sets := rapid.Map(rapid.SliceOf(rapid.IntRange(0, 7)), func(p []int) partition.Set { return partition.Of(p...) })
	rapid.Check(t, func(t *rapid.T) {
		b := newBench()
		b.give(partition.Set{})
		t.Repeat(map[string]func(*rapid.T){
			"grant": func(t *rapid.T) { b.give(sets.Draw(t, "set")) },
			"offer": func(t *rapid.T) {
				granted := sets.Draw(t, "granted")
				b.offer(granted, sets.Draw(t, "offered").Minus(granted))
			},
			"start": func(t *rapid.T) {
				if !b.assigned.Fenced {
					b.running = b.running.Union(sets.Draw(t, "set").Intersect(b.assigned.Partitions).Minus(b.assigned.Offered))
				}
			},
			"finish":  func(t *rapid.T) { b.running = b.running.Minus(sets.Draw(t, "set")) },
			"network": func(*rapid.T) { b.offline = !b.offline },
			"wait":    func(t *rapid.T) { b.pass(time.Duration(rapid.IntRange(0, 12).Draw(t, "seconds")) * time.Second) },
			"": func(t *rapid.T) {
				report := b.stored.Report
				if report.Generation == b.table.Generation && !b.running.Minus(report.Held).Minus(b.row().Granted).Empty() {
					t.Fatalf("reports %s while working in %s", report, b.running)
				}
				if b.Writable(b.now) && b.now.Sub(time.UnixMicro(b.stored.Renewal)) >= 10*time.Second {
					t.Fatal("writable past the fence")
				}
			},
		})
	})
}

func TestOptions(t *testing.T) {
	opts := Options{Ring: " Checksum\r\n", Name: " Pod-1 "}
	if err := opts.Complete(); err != nil || opts != (Options{Ring: "checksum", Name: "pod-1", LeaseDuration: DefaultLeaseDuration, DrainTimeout: DefaultDrainTimeout, RequestTimeout: DefaultLeaseDuration / 3}) {
		t.Errorf("completed to %+v, %v", opts, err)
	}
	for want, opts := range map[string]Options{
		"--ring is empty":        {Name: "a"},
		`--ring "a/b"`:           {Ring: "a/b", Name: "a"},
		`--shard-name "a_b"`:     {Ring: "r", Name: "a_b"},
		"--lease-duration 1.5s":  {Ring: "r", Name: "a", LeaseDuration: 1500 * time.Millisecond},
		"--lease-duration 3m0s ": {Ring: "r", Name: "a", LeaseDuration: 3 * time.Minute},
		"--drain-timeout -1s":    {Ring: "r", Name: "a", DrainTimeout: -time.Second},
	} {
		if err := opts.Complete(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
