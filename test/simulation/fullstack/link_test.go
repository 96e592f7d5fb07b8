package fullstack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// impairment is something that is wrong with one process for a while.
type impairment string

const (
	cutOff        impairment = "cut off"
	slowLists     impairment = "slow lists"
	failingLists  impairment = "failing lists"
	deniedWatches impairment = "denied watches"
	briefWatches  impairment = "watches that end at once"
	hungWatches   impairment = "watches that do not start"
	silentWatches impairment = "watches that go silent"
	staleRing     impairment = "no watch of the ring"
	staleTable    impairment = "no watch of the table"
	hungWorkers   impairment = "hung reconciles"
	busyWorkers   impairment = "saturated workers"
	hungHandler   impairment = "hung event handler"
	// heldLeases is a pause as the others see it. What the process had decided to write arrives afterwards.
	heldLeases impairment = "paused"
	// usurping shows an embedded shard its own identity on every shard's Lease, so that it plans beside the planner.
	usurping impairment = "takes itself for the planner"
)

// link is one process's way to the API server, and knows what is wrong with that process.
type link struct {
	api *apiServer
	// hides is for a mutant. It takes something out of what the process sends.
	hides func([]byte) []byte

	tableWrites atomic.Int64

	mu sync.Mutex
	// holder is the process's own, as it is in a Lease.
	holder []byte
	until  map[impairment]time.Time
	// watching ends to break the open watches.
	watching     context.Context
	breakWatches context.CancelFunc
}

func newLink(api *apiServer) *link {
	l := &link{api: api, until: map[impairment]time.Time{}}
	l.watching, l.breakWatches = context.WithCancel(context.Background())
	return l
}

func (l *link) config() *rest.Config {
	return &rest.Config{Host: "http://model", Transport: l, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
}

func (l *link) impair(how impairment, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until[how] = time.Now().Add(d)
	switch how {
	case cutOff, deniedWatches, briefWatches, hungWatches, staleRing, staleTable:
		l.breakWatches()
		l.watching, l.breakWatches = context.WithCancel(context.Background())
	default:
	}
}

// left returns for how much longer the impairment lasts.
func (l *link) left(how impairment) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(time.Until(l.until[how]), 0)
}

var shardHolder = regexp.MustCompile(`"holderIdentity":"shard-[^"]*"`)

// shown returns listed or watched objects as the process gets them.
func (l *link) shown(objects []byte) []byte {
	usurps := l.left(usurping) > 0
	l.mu.Lock()
	defer l.mu.Unlock()
	if !usurps || l.holder == nil {
		return objects
	}
	return shardHolder.ReplaceAll(objects, l.holder)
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

// RoundTrip implements http.RoundTripper.
func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	k, ctx := parsePath(req.URL.Path), req.Context()
	if l.left(cutOff) > 0 {
		return nil, errors.New("no route to host")
	}
	// It takes no time, since callers hold a mutex, and virtual time stands still while another waits for that.
	if k.resource == "" {
		return discover(req.URL.Path), nil
	}
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body) // It is in memory.
	}
	if l.hides != nil {
		body = l.hides(body)
	}
	if k == tableKey && req.Method == http.MethodPut {
		l.tableWrites.Add(1)
	}
	if holder := shardHolder.Find(body); holder != nil && req.Method == http.MethodPost {
		l.mu.Lock()
		l.holder = holder
		l.mu.Unlock()
	}
	if k.resource == tableKey.resource && l.left(heldLeases) > 0 {
		ctx = context.WithoutCancel(ctx)
		sleep(ctx, l.left(heldLeases))
	}
	if !sleep(ctx, rand.N(5*time.Millisecond)) {
		return nil, ctx.Err()
	}
	if req.URL.Query().Has("watch") {
		return l.watch(k, req)
	}
	resp := l.api.serve(k, req, body)
	switch {
	case k.resource == tableKey.resource && k.name == "" && req.Method == http.MethodGet:
		listed, _ := io.ReadAll(resp.Body) // It is in memory.
		return answer(resp.StatusCode, l.shown(listed)), nil
	case l.api.storeOf(k.resource) != l.api.users || k.name != "":
	case l.left(failingLists) > 0:
		return refusal(apierrors.NewInternalError(errors.New("the conversion webhook is down"))), nil
	case !sleep(ctx, l.left(slowLists)):
		return nil, ctx.Err()
	}
	return resp, nil
}

func (l *link) watch(k key, req *http.Request) (*http.Response, error) {
	s, query, resp := l.api.storeOf(k.resource), req.URL.Query(), answer(http.StatusOK, nil)
	ofUsers := s == l.api.users
	s.Lock()
	restores := s.restores
	s.Unlock()
	switch {
	case query.Has("sendInitialEvents"):
		return refusal(apierrors.NewBadRequest("this server does not send initial events")), nil
	case ofUsers && l.left(deniedWatches) > 0, k.resource == rings && l.left(staleRing) > 0, k.resource == "ringassignments" && l.left(staleTable) > 0:
		return refusal(apierrors.NewForbidden(schema.GroupResource{Resource: k.resource}, "", errors.New("no rule allows it"))), nil
	case ofUsers && l.left(briefWatches) > 0:
		return resp, nil
	case ofUsers && !sleep(req.Context(), l.left(hungWatches)):
		return nil, req.Context().Err()
	}
	w := &watch{link: l, store: s, resource: k.resource, selects: selector(k, req), bookmark: time.Now().Add(time.Minute)}
	w.at, _ = strconv.Atoi(query.Get("resourceVersion"))
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	lasts := time.Duration(cmp.Or(seconds, 1800)) * time.Second
	w.lastBookmark = time.Now().Add(lasts - 2*time.Second)
	w.ctx, w.cancel = context.WithTimeout(req.Context(), lasts)
	l.mu.Lock()
	w.broken = l.watching.Done()
	l.mu.Unlock()
	s.Lock()
	defer s.Unlock()
	if s.restores != restores {
		w.cancel()
		return nil, errors.New("the API server was restarted")
	}
	if w.restores = restores; w.at == 0 {
		w.at = s.revision
	}
	if w.at < s.compacted {
		w.send("ERROR", statusOf(apierrors.NewResourceExpired("too old resource version")))
		w.cancel()
	}
	resp.Body = w
	return resp, nil
}

// watch is the body of one. Like the real server, it waits in silence for a revision that is still to come.
type watch struct {
	link     *link
	store    *store
	resource string
	selects  func(*version) bool
	ctx      context.Context
	cancel   context.CancelFunc
	broken   <-chan struct{}

	at, restores           int
	bookmark, lastBookmark time.Time
	pending                bytes.Buffer
}

func (w *watch) send(kind string, object []byte) {
	if w.resource == "namespaces" { // Shards ask for their metadata alone.
		object = []byte(strings.NewReplacer(`"v1"`, `"meta.k8s.io/v1"`, `"Namespace"`, `"PartialObjectMetadata"`).Replace(string(object)))
	}
	fmt.Fprintf(&w.pending, `{"type": %q, "object": %s}`+"\n", kind, w.link.shown(object))
}

func (w *watch) Close() error { w.cancel(); return nil }

func (w *watch) Read(p []byte) (int, error) {
	for w.pending.Len() == 0 {
		if w.ctx.Err() != nil || w.store == w.link.api.users && !sleep(w.ctx, w.link.left(silentWatches)) {
			return 0, io.EOF
		}
		changed := w.collect()
		if w.pending.Len() > 0 || w.ctx.Err() != nil {
			continue
		}
		select {
		case <-changed:
		case <-w.broken:
			w.cancel()
		case <-w.ctx.Done():
		case <-time.After(min(time.Until(w.bookmark), time.Until(w.lastBookmark))):
		}
	}
	if w.resource == tableKey.resource && !sleep(w.ctx, w.link.left(heldLeases)) {
		return 0, io.EOF
	}
	return w.pending.Read(p)
}

func (w *watch) collect() (changed <-chan struct{}) {
	s := w.store
	s.Lock()
	defer s.Unlock()
	if s.restores != w.restores || w.at < s.compacted {
		w.cancel()
		return nil
	}
	for _, c := range s.since(w.at) {
		switch was, is := w.selects(c.before), !c.deleted && w.selects(c.after); {
		case was && is:
			w.send("MODIFIED", c.after.json)
		case is:
			w.send("ADDED", c.after.json)
		case was:
			w.send("DELETED", stamped(c.after.key, c.before.DeepCopy(), c.after.revision).json)
		}
	}
	w.at = max(w.at, s.revision)
	if now, r := time.Now(), resources[w.resource]; !now.Before(w.bookmark) || !now.Before(w.lastBookmark) {
		if w.bookmark = now.Add(time.Minute); !now.Before(w.lastBookmark) {
			w.lastBookmark = w.bookmark
		}
		if w.at == s.revision {
			w.send("BOOKMARK", fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"resourceVersion": "%d"}}`, r.groupVersion, r.kind, w.at))
		}
	}
	return s.nextChange(w.resource)
}
