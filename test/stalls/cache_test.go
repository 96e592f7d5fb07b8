package stalls_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var _ = DescribeTable("A Transform that fails for one object, which is then deleted, holds up no other", func(m mode) {
	w := newWorld(m, resource("secrets"))
	all := w.secrets(10)
	var failures atomic.Int64
	failing := func(r *replica) {
		r.options.Cache.DefaultTransform = func(obj any) (any, error) {
			if valueOf(obj.(client.Object)) == "bad" {
				failures.Add(1)
				return nil, errors.New("the transform has failed")
			}
			return obj, nil
		}
	}
	w.start("a", w.plain, failing)
	w.await("", all...)
	w.set("bad", all[0])
	Eventually(failures.Load).ShouldNot(BeZero())
	w.set("first", all[1:]...)
	w.await("first", all[1:]...)

	Expect(api.Delete(ctx, w.secret(all[0]))).To(Succeed())
	w.start("b", w.plain, failing)
	w.settle()
	w.set("second", all[1:]...)
	w.await("second", all[1:]...)
}, everywhere)

// reply returns the API server's whole answer, as JSON.
func reply(r *http.Request, apiServer http.Handler) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	r.Header.Set("Accept", runtime.ContentTypeJSON)
	r.Header.Set("Accept-Encoding", "identity")
	apiServer.ServeHTTP(recorder, r)
	return recorder
}

func answer(w http.ResponseWriter, code int, body []byte) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_, _ = w.Write(body)
}

var _ = DescribeTable("A list that times out, though a part of it would not, is synced", func(m mode) {
	if m == unsharded && !must(cluster.Metrics(ctx)).StreamsLists() {
		Skip("a stock informer never syncs then, unless its list is streamed")
	}
	w := newWorld(m, resource("secrets"))
	all := w.secrets(100)
	w.start("a", w.plain, through("secrets", func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if isWatch(r) {
			apiServer.ServeHTTP(w, r)
			return
		}
		var list metav1.List
		got := reply(r, apiServer)
		if _ = json.Unmarshal(got.Body.Bytes(), &list); len(list.Items) <= 20 {
			answer(w, got.Code, got.Body.Bytes())
			return
		}
		status := apierrors.NewTimeoutError("request did not complete within the allotted timeout", 0).Status()
		status.APIVersion, status.Kind = "v1", "Status"
		body, _ := json.Marshal(status)
		answer(w, http.StatusGatewayTimeout, body)
	}))
	w.await("", all...)
	w.set("changed", all[0])
	w.await("changed", all[0])
}, everywhere)

var resourceVersions = regexp.MustCompile(`("resourceVersion":")(\d+)`)

// opaque serves resource versions that are not numbers. listed is called before a list is answered.
func opaque(watches *valve, listed func(*http.Request)) func(*replica) {
	hide := func(data []byte) []byte { return resourceVersions.ReplaceAll(data, []byte("${1}opaque-$2")) }
	return through("secrets", func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		r.URL.RawQuery = strings.ReplaceAll(r.URL.RawQuery, "opaque-", "")
		if !isWatch(r) {
			got := reply(r, apiServer)
			listed(r)
			answer(w, got.Code, hide(got.Body.Bytes()))
			return
		}
		if r.URL.Query().Has("sendInitialEvents") {
			http.Error(w, "this server streams no lists", http.StatusUnprocessableEntity)
			return
		}
		r.Header.Set("Accept", runtime.ContentTypeJSON)
		var partial []byte
		apiServer.ServeHTTP(filtered{watches.delaying(w), func(data []byte) []byte {
			data = slices.Concat(partial, data)
			end := bytes.LastIndexByte(data, '\n') + 1
			partial = data[end:]
			return hide(data[:end])
		}}, r)
	})
}

var _ = Describe("Resource versions that are not numbers", func() {
	DescribeTable("lose no event", func(m mode) {
		w := newWorld(m, resource("secrets"))
		all := w.secrets(20)
		var (
			lists   valve
			waiting atomic.Int64
		)
		w.start("a", w.plain, opaque(&valve{}, func(*http.Request) { waiting.Add(1); lists.pass() }))
		w.await("", all...)
		if m == share {
			By("changing objects after the list of a gain was read, and before it arrives")
			b := w.start("b", w.plain)
			w.settle()
			w.set("settled", all...)
			w.await("settled", all...)
			open, before := lists.shut(), waiting.Load()
			b.stop()
			Eventually(waiting.Load).Should(BeNumerically(">", before))
			w.set("changed", all...)
			// A watch that ran on would be past these changes by now.
			Consistently(waiting.Load).Should(BeNumerically(">", before))
			open()
		} else {
			w.set("changed", all...)
		}
		w.await("changed", all...)
		Expect(api.Delete(ctx, w.secret(all[0]))).To(Succeed())
		w.await(gone, all[0])
	}, everywhere)

	It("do not let a new owner past the barrier with a cache that is behind", func() {
		w := newWorld(whole, resource("secrets"))
		all := w.secrets(20)
		var watches valve
		w.start("a", w.plain, opaque(&watches, func(*http.Request) {}))
		b := w.start("b", w.plain, opaque(&valve{}, func(*http.Request) {}))
		shares := w.settle()
		w.set("settled", all...)
		w.await("settled", all...)
		moving := slices.DeleteFunc(all, func(name string) bool { return shares.Holder(w.partitionOf(name)) == "a" })
		watches.shut()
		w.set("changed", moving...)
		w.await("changed", moving...)
		for _, name := range moving {
			w.note(name, "moving")
		}
		b.stop()
		w.await("changed", moving...)
	})
})

var _ = DescribeTable("A Watches of the ring's type wakes a reconciler whose shard is behind, and then loses the object", func(m mode) {
	w := newWorld(m, resource("secrets"))
	all := w.secrets(40)
	// A shard keeps its lowest partitions or its highest. One of these stays, and the other goes.
	slices.SortFunc(all, func(a, b string) int { return w.partitionOf(a) - w.partitionOf(b) })
	pair := []string{all[0], all[len(all)-1]}
	other := map[string]string{pair[0]: pair[1], pair[1]: pair[0]}
	var woken atomic.Int64
	program := func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).
			Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
				return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: w.name, Name: other[obj.GetName()]}}}
			})).
			Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
				if other[req.Name] == "" {
					return ctrl.Result{}, nil
				}
				defer woken.Add(1)
				return w.noting(mgr)(ctx, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: w.name, Name: other[req.Name]}})
			}))
	}
	var own valve
	w.start("a", program, through("secrets", func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if isWatch(r) && strings.Contains(r.URL.Query().Get("labelSelector"), "ringshard") {
			w = own.delaying(w)
		}
		apiServer.ServeHTTP(w, r)
	}))
	w.await("", pair...)
	w.set("first", pair...)
	w.await("first", pair...)
	Eventually(func(g Gomega) { g.Consistently(woken.Load, "200ms").Should(Equal(woken.Load())) }).Should(Succeed())

	before, open := woken.Load(), own.shut()
	w.set("second", pair...)
	Eventually(woken.Load).Should(BeNumerically(">=", before+2))
	w.start("b", program)
	if shares := w.settle(); m != unsharded {
		Expect(shares.Holder(w.partitionOf(pair[0]))).NotTo(Equal(shares.Holder(w.partitionOf(pair[1]))))
	}
	// The change of the one that stays would wake it too.
	defer open()
	w.await("second", pair...)
}, everywhere)
