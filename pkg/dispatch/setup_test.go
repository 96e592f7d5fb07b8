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
	type change = func(*dispatcher) error
	nothing := func(context.Context, object) (reconcile.Result, error) { return reconcile.Result{}, nil }
	handle := func(name, selector string) change {
		return func(d *dispatcher) error {
			return d.AddHandler(handler{Name: name, Selector: selector, Reconcile: nothing})
		}
	}
	finalize := func(name, selector string) change {
		return func(d *dispatcher) error {
			return d.AddFinalizer(finalizer{Name: name, Selector: selector, Finalize: nothing})
		}
	}
	limitIn := func(options cache.Options, selector string) change {
		return func(d *dispatcher) error { return d.LimitWatch(&options, selector) }
	}
	limit := func(selector string) change { return limitIn(cache.Options{}, selector) }
	web := labels.SelectorFromSet(labels.Set{"tier": "web"})
	webIn := map[string]cache.Config{"shop": {LabelSelector: web}}
	byObject := func(obj client.Object, entry cache.ByObject) cache.Options {
		return cache.Options{ByObject: map[client.Object]cache.ByObject{obj: entry}}
	}
	metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}

	for name, c := range map[string]struct {
		changes []change
		want    string
	}{
		"handler selector":       {[]change{handle("a", "tier in web")}, `handler "a": selector "tier in web": `},
		"finalizer selector":     {[]change{finalize("a.io/a", "=")}, `finalizer "a.io/a": selector "=": `},
		"watch selector":         {[]change{limit("a b")}, `selector "a b": `},
		"impossible selector":    {[]change{handle("a", "tier=a,tier=b")}, "matches nothing"},
		"handler twice":          {[]change{handle("a", ""), handle(" a", "x")}, `handler "a": another handler has that name`},
		"finalizer twice":        {[]change{finalize("a.io/a", ""), finalize("a.io/a", "")}, "another finalizer has that name"},
		"no name":                {[]change{handle(" ", "")}, "needs a Name"},
		"no domain":              {[]change{finalize("bucket", "")}, "such as example.com/bucket"},
		"bad finalizer name":     {[]change{finalize("a.io/a b", "")}, "such as example.com/bucket"},
		"idle handler":           {[]change{func(d *dispatcher) error { return d.AddHandler(handler{Name: "a"}) }}, "needs Reconcile"},
		"idle finalizer":         {[]change{func(d *dispatcher) error { return d.AddFinalizer(finalizer{Name: "a.io/a"}) }}, "needs Finalize"},
		"two watches":            {[]change{limit("tier=web"), limit("tier=db")}, `"tier=db" conflicts with "tier=web"`},
		"blank and narrow watch": {[]change{limit(" "), limit("tier=db")}, "conflicts"},
		"one watch, reworded":    {[]change{limit("tier=web,a"), limit("a, tier in (web)")}, ""},
		"ByObject":               {[]change{limitIn(byObject(&corev1.ConfigMap{}, cache.ByObject{Label: web}), "a")}, "conflicts"},
		"ByObject as metadata":   {[]change{limitIn(byObject(metadata, cache.ByObject{Label: web}), "a")}, "conflicts"},
		"ByObject namespace":     {[]change{limitIn(byObject(&corev1.ConfigMap{}, cache.ByObject{Namespaces: webIn}), "a")}, "conflicts"},
		"ByObject, another type": {[]change{limitIn(byObject(&corev1.Secret{}, cache.ByObject{Label: web}), "a")}, ""},
		"default selector":       {[]change{limitIn(cache.Options{DefaultLabelSelector: web}, "a")}, "conflicts"},
		"default namespace":      {[]change{limitIn(cache.Options{DefaultNamespaces: webIn}, "a")}, "conflicts"},
		"hidden, watch first":    {[]change{limit("tier=web"), handle("a", "!tier")}, `hides everything that handler "a" selects`},
		"hidden, handler first":  {[]change{handle("a", "size>5"), limit("size<6")}, `hides everything that handler "a" selects`},
		"partly hidden":          {[]change{limit("tier=web"), handle("a", "tier!=db,zone")}, ""},
		"finalizer, watch first": {[]change{limit("a"), finalize("a.io/a", "a")}, `keep finalizer "a.io/a" for ever`},
		"finalizer, then watch":  {[]change{finalize("a.io/a", "a"), limit("a")}, `keep finalizer "a.io/a" for ever`},
		"finalizer, blank watch": {[]change{limit(""), finalize("a.io/a", "a")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := dispatch.New(&corev1.ConfigMap{})
			var err error
			for _, change := range c.changes {
				err = errors.Join(err, change(d))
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
