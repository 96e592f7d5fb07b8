package decide

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// Verb is the kind of a Request.
type Verb int

const (
	// Read reads live the table, and then the ring.
	Read Verb = iota
	// CreateTable creates Request.Table.
	CreateTable
	// UpdateTable writes Request.Table, if its version is unchanged.
	UpdateTable
	// DeleteTable deletes Request.Table, if its UID is unchanged.
	DeleteTable

	verbs
)

func (v Verb) String() string {
	return [...]string{"read", "create table", "update table", "delete table"}[v]
}

// Request is a call to the API server.
type Request struct {
	Verb  Verb
	Table *protocol.Table
	// ring is the one that was known when a Read was sent. Table is the table,
	// and version the latest of any table.
	ring    types.UID
	version string
}

// Rewound reports whether the table that a Read found is older than one seen before, as after a restore of etcd.
func (req *Request) Rewound(found string) bool { return protocol.After(req.version, found) }

// Result is the answer to a Request: the objects that were read or written. One that a Read did not
// find is nil.
type Result struct {
	Outcome protocol.Outcome
	Err     error
	Ring    *v1alpha1.ControllerRing
	Table   *protocol.Table
}

// unwatchedRead is the time between live reads of a ring or table that no watch has shown yet.
const unwatchedRead = 2 * time.Second

// retry is the state of one verb. err is that of its last request, if that failed.
type retry struct {
	liveness.Backoff
	err error
}

// request picks the most urgent request. next is the table to write, if any.
func (r *Ring) request(now time.Time, next *protocol.Table) *Request {
	may := func(verb Verb) bool { return r.alarm.Reached(now, r.retry[verb].Until) }
	switch {
	case r.needsRead(now) && may(Read):
		r.lastRead = now
		req := &Request{Verb: Read, Table: r.table, version: r.tableVersion}
		if r.ring != nil {
			req.ring = r.ring.UID
		}
		return req
	case next != nil && may(UpdateTable):
		return &Request{Verb: UpdateTable, Table: next}
	case r.table == nil && r.ring != nil && may(CreateTable):
		return &Request{Verb: CreateTable, Table: protocol.NewTable(r.ring)}
	case r.table != nil && r.table.UID == r.orphan && may(DeleteTable):
		return &Request{Verb: DeleteTable, Table: r.table}
	}
	return nil
}

func (r *Ring) needsRead(now time.Time) bool {
	// A watch that has missed an object's creation may miss its deletion too.
	unwatched := r.ring != nil && r.ring.UID != r.watchedRing || r.table != nil && r.table.UID != r.watchedTable
	switch {
	case r.unsure, unwatched && r.alarm.Reached(now, r.lastRead.Add(unwatchedRead)):
		return true
	case r.table == nil, r.table.UID == r.orphan:
		return false
	default:
		return !r.table.Serves(r.ring) || r.table.Settling && r.first.table != r.table.UID
	}
}

// Done takes note of the result of the request that Decide returned.
func (r *Ring) Done(now time.Time, req *Request, res Result) {
	if res.Outcome != protocol.OK {
		retry := &r.retry[req.Verb]
		retry.Fail(now)
		if retry.err = res.Err; res.Outcome == protocol.Stale {
			retry.err, r.unsure = nil, true
		}
		return
	}
	r.retry[req.Verb] = retry{}

	switch req.Verb {
	case Read:
		r.readDone(now, req, res)
	case CreateTable, UpdateTable:
		r.mergeTable(now, res.Table)
		if slices.ContainsFunc(req.Table.Rows, inPool) && !slices.ContainsFunc(res.Table.Rows, inPool) {
			r.pooling.prunedUntil = now.Add(prunedRetry)
		}
	case DeleteTable:
		r.LoseTable(now, req.Table.UID)
	}
}

// readDone merges a live read. It proves the absence only of what was known before it was sent.
func (r *Ring) readDone(now time.Time, req *Request, res Result) {
	// Restored objects keep their old versions, even if the revision is bumped. So go on as a new sharder would.
	if res.Table != nil && req.Rewound(res.Table.Version) {
		r.table, r.tableVersion, r.ringVersion, r.first = nil, "", "", firstRead{}
		r.handovers, r.pools = nil, map[string]*pool{}
		r.leases.Forget(now)
	}
	if res.Ring != nil {
		r.mergeRing(res.Ring)
	} else {
		r.LoseRing(req.ring)
	}
	// A watch may meanwhile have shown another ring.
	r.unsure = r.ring != nil && (res.Ring == nil || res.Ring.UID != r.ring.UID)

	switch {
	case res.Table != nil:
		r.mergeTable(now, res.Table)
		if !res.Table.Serves(res.Ring) || res.Ring.DeletionTimestamp != nil {
			r.orphan = res.Table.UID
		} else if !r.unsure && r.ring != nil && r.first.table != res.Table.UID {
			r.first = firstRead{table: res.Table.UID, newRing: !hasBalanced(res.Ring)}
			r.leases.Relist()
		}
	case req.Table != nil:
		r.LoseTable(now, req.Table.UID)
	}
}
