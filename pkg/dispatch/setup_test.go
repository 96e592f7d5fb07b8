package dispatch_test

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/dispatch"
)

func TestSetUp(t *testing.T) {
	type step = func(*dispatcher) error
	nothing := func(context.Context, object) (reconcile.Result, error) { return reconcile.Result{}, nil }
	handle := func(name, selector string) step {
		return func(d *dispatcher) error {
			return d.AddHandler(handler{Name: name, Selector: selector, Reconcile: nothing})
		}
	}
	finalize := func(name, selector string) step {
		return func(d *dispatcher) error {
			return d.AddFinalizer(finalizer{Name: name, Selector: selector, Finalize: nothing})
		}
	}
	limitIn := func(options cache.Options, selector string) step {
		return func(d *dispatcher) error { return d.LimitWatch(&options, selector) }
	}
	limit := func(selector string) step { return limitIn(cache.Options{}, selector) }
	web := labels.SelectorFromSet(labels.Set{"tier": "web"})
	webIn := map[string]cache.Config{"shop": {LabelSelector: web}}
	byObject := func(obj client.Object, entry cache.ByObject) cache.Options {
		return cache.Options{ByObject: map[client.Object]cache.ByObject{obj: entry}}
	}
	metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}

	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"handler selector":       {[]step{handle("a", "tier in web")}, `handler "a": selector "tier in web": `},
		"finalizer selector":     {[]step{finalize("a.io/a", "=")}, `finalizer "a.io/a": selector "=": `},
		"watch selector":         {[]step{limit("a b")}, `selector "a b": `},
		"impossible selector":    {[]step{handle("a", "tier=a,tier=b")}, "matches nothing"},
		"handler twice":          {[]step{handle("a", ""), handle(" a", "x")}, `handler "a": another handler has that name`},
		"finalizer twice":        {[]step{finalize("a.io/a", ""), finalize("a.io/a", "")}, "another finalizer has that name"},
		"no name":                {[]step{handle(" ", "")}, "needs a Name"},
		"no domain":              {[]step{finalize("bucket", "")}, "such as example.com/bucket"},
		"bad finalizer name":     {[]step{finalize("a.io/a b", "")}, "such as example.com/bucket"},
		"idle handler":           {[]step{func(d *dispatcher) error { return d.AddHandler(handler{Name: "a"}) }}, "needs Reconcile"},
		"idle finalizer":         {[]step{func(d *dispatcher) error { return d.AddFinalizer(finalizer{Name: "a.io/a"}) }}, "needs Finalize"},
		"two watches":            {[]step{limit("tier=web"), limit("tier=db")}, `"tier=db" conflicts with "tier=web"`},
		"blank and narrow watch": {[]step{limit(" "), limit("tier=db")}, "conflicts"},
		"one watch, reworded":    {[]step{limit("tier=web,a"), limit("a, tier in (web)")}, ""},
		"ByObject":               {[]step{limitIn(byObject(&corev1.ConfigMap{}, cache.ByObject{Label: web}), "a")}, "conflicts"},
		"ByObject as metadata":   {[]step{limitIn(byObject(metadata, cache.ByObject{Label: web}), "a")}, "conflicts"},
		"ByObject namespace":     {[]step{limitIn(byObject(&corev1.ConfigMap{}, cache.ByObject{Namespaces: webIn}), "a")}, "conflicts"},
		"ByObject, another type": {[]step{limitIn(byObject(&corev1.Secret{}, cache.ByObject{Label: web}), "a")}, ""},
		"default selector":       {[]step{limitIn(cache.Options{DefaultLabelSelector: web}, "a")}, "conflicts"},
		"default namespace":      {[]step{limitIn(cache.Options{DefaultNamespaces: webIn}, "a")}, "conflicts"},
		"hidden, watch first":    {[]step{limit("tier=web"), handle("a", "!tier")}, `hides everything that handler "a" selects`},
		"hidden, handler first":  {[]step{handle("a", "size>5"), limit("size<6")}, `hides everything that handler "a" selects`},
		"partly hidden":          {[]step{limit("tier=web"), handle("a", "tier!=db,zone")}, ""},
		"finalizer, watch first": {[]step{limit("a"), finalize("a.io/a", "a")}, `keep finalizer "a.io/a" for ever`},
		"finalizer, then watch":  {[]step{finalize("a.io/a", "a"), limit("a")}, `keep finalizer "a.io/a" for ever`},
		"finalizer, blank watch": {[]step{limit(""), finalize("a.io/a", "a")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := dispatch.New(&corev1.ConfigMap{})
			var err error
			for _, step := range c.steps {
				err = errors.Join(err, step(d))
			}
			if c.want == "" {
				NewWithT(t).Expect(err).NotTo(HaveOccurred())
			} else {
				NewWithT(t).Expect(err).To(MatchError(ContainSubstring(c.want)))
			}
		})
	}
}

func TestLimitWatchKeepsTheEntryOfACustomType(t *testing.T) {
	g, key := NewWithT(t), &v1alpha1.ControllerRing{}
	options := cache.Options{ByObject: map[client.Object]cache.ByObject{key: {UnsafeDisableDeepCopy: new(true)}}}
	g.Expect(dispatch.New(&v1alpha1.ControllerRing{}).LimitWatch(&options, "a=b")).To(Succeed())
	g.Expect(dispatch.New(&v1alpha1.ControllerRing{}).LimitWatch(&options, "a=c")).NotTo(Succeed())
	g.Expect(options.ByObject).To(HaveLen(1))
	g.Expect(options.ByObject[key].Label.String()).To(Equal("a=b"))
	g.Expect(options.ByObject[key].UnsafeDisableDeepCopy).To(HaveValue(BeTrue()))
}

func TestAForgottenSourceIsNamed(t *testing.T) {
	_, err := dispatch.New(&corev1.ConfigMap{}).Reconcile(t.Context(), reconcile.Request{})
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("WatchesRawSource")))
}
