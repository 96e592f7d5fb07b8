package packed_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/shard/packed"
	"github.com/ringshard/ringshard/test/testenv"
)

type foreignInformer struct{ toolscache.SharedIndexInformer }

// programs are what an operator may have asked of its cache.
var programs = map[string]func(*cache.Options){
	"defaults":     func(*cache.Options) {},
	"no deep copy": func(o *cache.Options) { o.DefaultUnsafeDisableDeepCopy = new(true) },
	"a transform that some objects cannot be packed after": func(o *cache.Options) {
		o.DefaultTransform = func(item any) (any, error) {
			if obj := item.(client.Object); obj.GetLabels()["a"] == "0" {
				obj.SetCreationTimestamp(metav1.NewTime(time.Unix(1, 0).In(time.FixedZone("far", 60))))
			}
			return cache.TransformStripManagedFields()(item)
		}
	},
	"its own NewInformer": func(o *cache.Options) {
		o.NewInformer = func(lw toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			indexers["own"] = func(item any) ([]string, error) { return []string{item.(client.Object).GetLabels()["a"]}, nil }
			made := toolscache.NewSharedIndexInformer(lw, example, resync, indexers)
			_, _ = made.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(item any) { item.(client.Object).GetAnnotations() }})
			if _, ok := example.(*unstructured.Unstructured); ok {
				return foreignInformer{made}
			}
			return made
		}
	},
}

func forms() (objects []client.Object, lists []client.ObjectList) {
	objects = []client.Object{&corev1.ConfigMap{}, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}}
	lists = []client.ObjectList{&corev1.ConfigMapList{}, &unstructured.UnstructuredList{}, &metav1.PartialObjectMetadataList{}}
	for form := range objects {
		objects[form].GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
		lists[form].GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	}
	return objects, lists
}

// side is one cache, and what its handlers have heard of each object in each form.
type side struct {
	cache.Cache
	mu    sync.Mutex
	heard map[string][]any
}

func (s *side) hear(items ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := fmt.Sprintf("%T %s", items[0], client.ObjectKeyFromObject(items[0].(client.Object)))
	s.heard[key] = append(s.heard[key], items)
}

func (s *side) events() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, events := range s.heard {
		n += len(events)
	}
	return n
}

func startSide(t *testing.T, cluster *testenv.Cluster, opts manager.Options) *side {
	g, s := NewWithT(t), &side{heard: map[string][]any{}}
	var err error
	s.Cache, err = opts.NewCache(cluster.Config, opts.Cache)
	g.Expect(err).NotTo(HaveOccurred())
	objects, _ := forms()
	for _, obj := range objects {
		informer, err := s.GetInformer(t.Context(), obj)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(item any) { s.hear(item) }, UpdateFunc: func(old, item any) { s.hear(old, item) }, DeleteFunc: func(item any) { s.hear(item, "deleted") },
		})).NotTo(BeNil())
	}
	go func() { _ = s.Start(t.Context()) }()
	g.Expect(s.WaitForCacheSync(t.Context())).To(BeTrue())
	return s
}

func (s *side) list(ctx context.Context, form int, opts []client.ListOption) (items []runtime.Object, failure string) {
	_, lists := forms()
	if err := s.List(ctx, lists[form], opts...); err != nil {
		return nil, strings.ToLower(err.Error()) // client-go and controller-runtime differ in a capital.
	}
	items, _ = meta.ExtractList(lists[form])
	slices.SortFunc(items, func(a, b runtime.Object) int {
		return strings.Compare(string(a.(client.Object).GetUID()), string(b.(client.Object).GetUID()))
	})
	return items, ""
}

// measured sums a metric's series that have the label value.
func measured(g Gomega, name, value string) (sum float64) {
	families, err := metrics.Registry.Gather()
	g.Expect(err).NotTo(HaveOccurred())
	for _, family := range families {
		for _, m := range family.GetMetric() {
			for _, label := range m.GetLabel() {
				if family.GetName() == name && label.GetValue() == value {
					sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
				}
			}
		}
	}
	return sum
}

type world struct {
	*rand.Rand
	namespaces []string
	live       map[client.ObjectKey]bool
}

func (w *world) one(of ...string) string { return of[w.IntN(len(of))] }

func (w *world) key() client.ObjectKey {
	return client.ObjectKey{Namespace: w.one(w.namespaces...), Name: fmt.Sprint("object-", w.IntN(15))}
}

func (w *world) pairs() map[string]string {
	return map[string]string{w.one("a", "b", "c"): w.one("", "0", "1"), w.one("a", "b", "c"): w.one("0", "1")}
}

// change makes exactly one event.
func (w *world) change(ctx context.Context, api client.Client) error {
	key := w.key()
	obj := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: w.pairs(), Annotations: w.pairs()},
		Data:       map[string]string{"text": strings.Repeat(fmt.Sprint(w.Uint64()), 1+w.IntN(50))},
	}
	switch {
	case !w.live[key]:
		w.live[key] = true
		return api.Create(ctx, obj)
	case w.IntN(4) == 0:
		delete(w.live, key)
		return api.Delete(ctx, obj)
	default:
		return api.Update(ctx, obj)
	}
}

func (w *world) listOptions() (opts []client.ListOption) {
	selector, _ := labels.Parse(w.one("a=0", "a!=1", "b in (0,1),!c", "c", "a=", ""))
	field := w.one("a=0", "a=1", "b=1", "c=", "a=0,b=1", "b=0,c=1", "a!=0", "")
	for _, opt := range []client.ListOption{
		client.InNamespace(w.one(w.namespaces...)), client.MatchingLabelsSelector{Selector: selector},
		client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie(field)}, client.UnsafeDisableDeepCopy,
	} {
		if w.IntN(2) == 0 {
			opts = append(opts, opt)
		}
	}
	return opts
}

func (w *world) compareReads(ctx context.Context, g Gomega, stock, ours *side) {
	form, key, opts := w.IntN(3), w.key(), w.listOptions()
	wanted, _ := forms()
	got, _ := forms()
	g.Expect(fmt.Sprint(ours.Get(ctx, key, got[form]))).To(Equal(fmt.Sprint(stock.Get(ctx, key, wanted[form]))))
	g.Expect(got[form]).To(Equal(wanted[form]))

	decodes := func() float64 { return measured(g, "ringshard_packed_reads_total", "ConfigMap") }
	before := decodes()
	items, failure := ours.list(ctx, form, opts)
	g.Expect(decodes()-before).To(BeNumerically("<=", len(items)), "objects unpacked for a List with %v", opts)
	all, stockFailure := stock.list(ctx, form, opts)
	g.Expect(failure).To(Equal(stockFailure), "%v", opts)
	g.Expect(items).To(Equal(all), "%v", opts)

	if limit := 1 + w.IntN(5); failure == "" {
		items, _ = ours.list(ctx, form, append(opts, client.Limit(limit)))
		g.Expect(items).To(HaveLen(min(limit, len(all))))
		g.Expect(all).To(ContainElements(items))
	}
}

func TestItIsTheStockCache(t *testing.T) {
	logf.SetLogger(logr.Discard())
	cluster, err := testenv.Start()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = cluster.Stop() })
	var seed uint64
	for _, name := range slices.Sorted(maps.Keys(programs)) {
		for _, confined := range []bool{false, true} {
			seed++
			t.Run(fmt.Sprintf("%s, seed %d", name, seed), func(t *testing.T) { compare(t, cluster, seed, confined, programs[name]) })
		}
	}
}

func compare(t *testing.T, cluster *testenv.Cluster, seed uint64, confined bool, program func(*cache.Options)) {
	g, ctx := NewWithT(t), t.Context()
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), live: map[client.ObjectKey]bool{}}
	opts := manager.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{}}}
	for n := range 2 {
		name := fmt.Sprintf("seed-%d-%d", seed, n)
		g.Expect(cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})).To(Succeed())
		w.namespaces, opts.Cache.DefaultNamespaces[name] = append(w.namespaces, name), cache.Config{}
		t.Cleanup(func() {
			g.Expect(cluster.Client.DeleteAllOf(context.Background(), &corev1.ConfigMap{}, client.InNamespace(name))).To(Succeed())
		})
	}
	if !confined {
		opts.Cache.DefaultNamespaces, opts.Cache.DefaultFieldSelector = nil, fields.OneTermNotEqualSelector("metadata.namespace", "kube-system")
	}
	program(&opts.Cache)
	for range 20 {
		g.Expect(w.change(ctx, cluster.Client)).To(Succeed())
	}
	stock := startSide(t, cluster, manager.Options{Cache: opts.Cache, NewCache: cache.New})
	packed.UseWithBound(&opts, 2000)
	ours, changes := startSide(t, cluster, opts), len(w.live)

	for _, index := range []string{"a", "b", "c"} {
		for range 15 {
			g.Expect(w.change(ctx, cluster.Client)).To(Succeed())
			changes++
		}
		objects, _ := forms()
		for _, s := range []*side{stock, ours} {
			for _, obj := range objects {
				g.Expect(s.IndexField(ctx, obj, index, func(obj client.Object) []string { return []string{obj.GetAnnotations()[index]} })).To(Succeed())
			}
			g.Eventually(s.events, 30*time.Second).Should(Equal(changes * len(objects)))
		}
		for range 60 {
			w.compareReads(ctx, g, stock, ours)
		}
	}
	g.Expect(reflect.DeepEqual(ours.heard, stock.heard)).To(BeTrue(), "the handlers have heard the same")
	g.Expect(measured(g, "ringshard_packed_objects", "packed")).To(BeNumerically(">=", len(w.live)))
	g.Expect(measured(g, "ringshard_packed_bytes", "ConfigMap")).To(BeNumerically(">", len(w.live)))
	g.Expect(measured(g, "ringshard_packed_reads_total", "miss")).To(BeNumerically(">", 0))
}
