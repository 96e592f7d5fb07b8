package main

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/ringshard/ringshard/test/chaos/checker"
	"github.com/ringshard/ringshard/test/testenv"
)

// watchLag delays the start of each watch, which would otherwise cover up a stale list at once. Its
// events are late too, by up to twice as long, or a Whole cache would seldom be behind at a hand-over.
const watchLag = 300 * time.Millisecond

// traffic is what all links share.
type traffic struct {
	// watches ends the watches of Secrets and ConfigMaps when it shuts, and holds back new ones.
	watches valve
	// compacted and expired count the 410s on watches of ConfigMaps and of Secrets.
	compacted, expired            atomic.Int64
	throttled, unanswered, skewed atomic.Int64
}

// link is one shard process's way to the API server. Even when sound, it takes the liberties that
// the API allows a replica which has fallen behind.
type link struct {
	*testenv.Proxy
	world    *world
	process  string
	skew     *atomic.Int64
	fault    atomic.Pointer[faultKind]
	packets  valve
	refusals atomic.Int64
}

func newLink(w *world, process string, skew *atomic.Int64) (*link, error) {
	proxy, err := testenv.NewProxy(w.cluster.Config)
	if err != nil {
		return nil, err
	}
	l := &link{Proxy: proxy, world: w, process: process, skew: skew}
	proxy.Intercept(l.serve)
	return l, nil
}

func (l *link) impair(kind faultKind) (mend func()) {
	l.fault.Store(&kind)
	release := func() {}
	switch kind {
	case cut:
		l.Disconnect()
	case blackHole:
		release = l.packets.shut()
	}
	return func() {
		l.fault.Store(nil)
		release()
	}
}

func (l *link) has(kind faultKind) bool {
	fault := l.fault.Load()
	return fault != nil && *fault == kind
}

func (l *link) serve(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/leases") {
		body = l.restamp(r, body)
	}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	answer := &answer{ResponseWriter: w, ctx: r.Context(), packets: &l.packets}
	kind := ringKind(r.URL.Path)

	switch query := r.URL.Query(); {
	case l.has(cut), l.has(blackHole):
		l.packets.wait(r.Context())
		panic(http.ErrAbortHandler)
	case l.has(throttling) && rand.N(10) < 8:
		l.refusals.Add(1)
		l.world.traffic.throttled.Add(1)
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	case kind == "":
		apiServer.ServeHTTP(answer, r)
	case l.has(lostAnswers) && (r.Method == http.MethodPost || r.Method == http.MethodPatch):
		late := r.Clone(context.Background())
		l.world.processes.watchers.Go(func() { l.deliverLate(late, kind, apiServer) })
		panic(http.ErrAbortHandler)
	case query.Get("watch") == "true":
		l.watch(answer, r, kind, apiServer)
	default:
		if old := l.world.users.oldVersion.Load(); old != nil && query.Get("resourceVersion") == "0" && l.listAt(*old, answer, r, apiServer) {
			return
		}
		apiServer.ServeHTTP(answer, r)
	}
}

// ringKind returns the kind of the ring that a path is about, or "".
func ringKind(path string) string {
	switch {
	case strings.Contains(path, "/secrets"):
		return "Secret"
	case strings.Contains(path, "/configmaps"):
		return "ConfigMap"
	}
	return ""
}

// restamp gives a Lease the renewTime that a shard with the link's wrong clock would have written.
func (l *link) restamp(r *http.Request, body []byte) []byte {
	skew, lease := time.Duration(l.skew.Load()), &coordinationv1.Lease{}
	if skew == 0 {
		return body
	}
	_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, lease)
	utilruntime.Must(err)
	lease.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(skew)))
	body, err = json.Marshal(lease)
	utilruntime.Must(err)
	r.Header.Set("Content-Type", "application/json")
	l.world.traffic.skewed.Add(1)
	return body
}

func (l *link) watch(answer *answer, r *http.Request, kind string, apiServer http.Handler) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	sleep(ctx, watchLag)
	shut := l.world.traffic.watches.wait(ctx)
	go func() {
		select {
		case <-shut:
			cancel()
		case <-ctx.Done():
		}
	}()
	answer.lag = rand.N(watchLag)
	if answer.expiries = &l.world.traffic.expired; kind == "ConfigMap" {
		answer.expiries = &l.world.traffic.compacted
	}
	apiServer.ServeHTTP(answer, r.WithContext(ctx))
}

// listAt answers a list with an old state, and reports whether that could still be had.
func (l *link) listAt(version string, w http.ResponseWriter, r *http.Request, apiServer http.Handler) bool {
	r = r.Clone(r.Context())
	query := r.URL.Query()
	query.Set("resourceVersion", version)
	query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
	r.URL.RawQuery = query.Encode()
	old := record(r, apiServer)
	if old == nil {
		return false
	}
	w.Header().Set("Content-Type", old.Header().Get("Content-Type"))
	_, _ = old.Body.WriteTo(w)
	return true
}

// deliverLate lands a write whose sender has been told that it failed, and journals it in that one's
// name. The protocol waits a third of the lease duration for such a write, and promises nothing after.
func (l *link) deliverLate(r *http.Request, kind string, apiServer http.Handler) {
	sent := checker.Now()
	time.Sleep(l.world.lease / 8)
	result := record(r, apiServer)
	if result == nil || checker.Now()-sent > l.world.lease/3 {
		return
	}
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(result.Body.Bytes(), nil, nil)
	utilruntime.Must(err)
	obj := decoded.(metav1.Object)
	l.world.traffic.unanswered.Add(1)
	l.world.journal.Append(checker.Record{
		Op: checker.OpWrite, Process: l.process, Sent: sent,
		Object: kind + "/" + namespace + "/" + obj.GetName(), Version: checker.VersionOf(obj),
	})
}

// record returns the API server's answer, or nil if that is no success.
func record(r *http.Request, apiServer http.Handler) (success *httptest.ResponseRecorder) {
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // A panic's value.
			panic(cause)
		}
	}()
	r.Header.Del("Accept-Encoding")
	result := httptest.NewRecorder()
	// The proxy tells of an answer that breaks off only if it believes that it runs in a server.
	apiServer.ServeHTTP(result, r.WithContext(context.WithValue(r.Context(), http.ServerContextKey, &http.Server{})))
	if result.Code >= http.StatusMultipleChoices {
		return nil
	}
	return result
}

// answer is a response on its way back, which a black hole stalls.
type answer struct {
	http.ResponseWriter
	ctx     context.Context
	packets *valve
	// expiries counts the 410s, if this is a watch.
	expiries *atomic.Int64
	// lag holds back each write. What arrives meanwhile goes out together, in the next.
	lag time.Duration
}

func (a *answer) Write(data []byte) (int, error) {
	sleep(a.ctx, a.lag)
	a.packets.wait(a.ctx)
	// The reason is plain text in protobuf too, and in none of the objects.
	if a.expiries != nil && bytes.Contains(data, []byte(metav1.StatusReasonExpired)) {
		a.expiries.Add(1)
	}
	return a.ResponseWriter.Write(data)
}

func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
