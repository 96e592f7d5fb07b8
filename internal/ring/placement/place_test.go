package placement_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

func mapper() meta.RESTMapper {
	m := meta.NewDefaultRESTMapper([]schema.GroupVersion{{Version: "v1"}, {Group: "apps", Version: "v1"}})
	for _, kind := range []string{"Secret", "ConfigMap", "Pod"} {
		m.Add(schema.GroupVersionKind{Version: "v1", Kind: kind}, meta.RESTScopeNamespace)
	}
	for _, kind := range []string{"Namespace", "Node"} {
		m.Add(schema.GroupVersionKind{Version: "v1", Kind: kind}, meta.RESTScopeRoot)
	}
	for _, kind := range []string{"Deployment", "ReplicaSet"} {
		m.Add(schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: kind}, meta.RESTScopeNamespace)
	}
	return m
}

// resolve takes the fields of a spec as YAML.
func resolve(fields string) (*placement.Ring, error) {
	ring := &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, Partitions: 16}}
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &ring.Spec); err != nil {
		panic(err)
	}
	return placement.Resolve(ring, mapper())
}

// world is a placement.Reader of core objects named "Kind/name", all in the namespace "ns".
type world struct {
	objects map[string]*metav1.ObjectMeta
	reads   int
	err     error
}

// worldOf reads chains such as "Pod/c > Secret/a+", where > is "controlled by", + adds the label
// in=yes, and ? marks an object that does not exist.
func worldOf(chains ...string) *world {
	w := &world{objects: map[string]*metav1.ObjectMeta{}}
	for _, chain := range chains {
		var child *metav1.ObjectMeta
		for text := range strings.SplitSeq(chain, " > ") {
			id := strings.TrimRight(text, "+?")
			kind, name, _ := strings.Cut(id, "/")
			if child != nil {
				child.OwnerReferences = []metav1.OwnerReference{
					{APIVersion: "v1", Kind: "Secret", Name: "not-the-controller"},
					{APIVersion: "v1", Kind: kind, Name: name, Controller: new(true)},
				}
			}
			if w.objects[id] == nil && !strings.HasSuffix(text, "?") {
				w.objects[id] = &metav1.ObjectMeta{Namespace: "ns", Name: name}
			}
			if child = w.objects[id]; strings.HasSuffix(text, "+") {
				child.Labels = map[string]string{"in": "yes"}
			}
		}
	}
	return w
}

func (w *world) Owner(_ context.Context, ref placement.Ref, _ types.UID) (metav1.Object, error) {
	w.reads++
	if obj := w.objects[ref.Kind.Kind+"/"+ref.Name]; obj != nil {
		return placement.Essentials(ref.Kind, obj), w.err
	}
	return nil, apierrors.NewNotFound(ref.Kind.Resource.GroupResource(), ref.Name)
}

func (w *world) NamespaceLabels(_ context.Context, name string) (map[string]string, error) {
	w.reads++
	return w.objects["Namespace/"+name].Labels, w.err
}

func kindOf(ring *placement.Ring, id string) *placement.Kind {
	kind, _, _ := strings.Cut(id, "/")
	return ring.Kind(schema.GroupKind{Kind: kind})
}

func (w *world) place(ring *placement.Ring, id string) (placement.Placement, error) {
	return ring.Place(context.Background(), kindOf(ring, id), w.objects[id], w)
}

func podsUnder(root string, depth int) string {
	chain := root
	for i := range depth {
		chain = fmt.Sprintf("Pod/p%d > %s", i, chain)
	}
	return chain
}

const (
	selector = "{matchLabels: {in: 'yes'}}"
	plain    = `resources: [{resource: secrets, controlledResources: [{resource: configmaps}, {resource: pods}]}, {resource: namespaces}, {resource: nodes}]`
	nested   = `resources: [{resource: secrets, controlledResources: [{resource: secrets}, {resource: pods}, {resource: nodes}]}]`
	pooled   = `resources: [{resource: secrets, objectSelector: ` + selector + `, controlledResources: [{resource: pods}]}]`
	// pooledNested is both.
	pooledNested = `resources: [{resource: secrets, objectSelector: ` + selector + `, controlledResources: [{resource: secrets}]}]`
	mistyped     = `resources: [{resource: secretz, controlledResources: [{resource: pods}]}, {resource: configmaps}]`
	selective    = `, namespaceSelector: ` + selector
	byNamespace  = `, partitionBy: Namespace`
)

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		name, ring string
		// The first object of the first chain is placed.
		chains   string
		key      partition.Key
		excluded placement.Exclusion
		flaw     placement.Flaw
		reads    int
	}{
		{name: "main", ring: plain, chains: "Secret/a", key: "/Secret/ns/a"},
		{name: "cluster-scoped main, whatever namespace it claims", ring: plain, chains: "Node/a", key: "/Node/a"},
		{name: "a kind that is only main ignores its owner", ring: plain, chains: "Secret/a > Node/b", key: "/Secret/ns/a"},
		{name: "unnamed main", ring: plain, chains: "Secret/", excluded: placement.Unnamed},
		{name: "unnamed child", ring: plain, chains: "Pod/ > Secret/a?", key: "/Secret/ns/a"},
		{name: "child of a Namespace", ring: plain, chains: "Pod/c > Namespace/ns", key: "/Namespace/ns"},
		{name: "grandchild", ring: plain, chains: "Pod/c > ConfigMap/b > Secret/a", key: "/Secret/ns/a", reads: 1},
		{name: "no owner", ring: plain, chains: "Pod/c", excluded: placement.NoMainOwner},
		{name: "owner outside the ring", ring: plain, chains: "Pod/c > Service/b > Secret/a", excluded: placement.NoMainOwner},
		{name: "owner whose name cannot be asked for", ring: plain, chains: "Pod/c > ConfigMap/x/y", excluded: placement.NoMainOwner},
		{name: "missing owner", ring: plain, chains: "Pod/c > ConfigMap/b?", excluded: placement.NoMainOwner, flaw: placement.MissingOwner, reads: 1},
		{name: "cycle", ring: plain, chains: "Pod/c > Pod/b > Pod/a > Pod/b", excluded: placement.NoMainOwner, flaw: placement.Cycle, reads: 2},
		{name: "deepest", ring: plain, chains: podsUnder("Secret/a", 8), key: "/Secret/ns/a", reads: 7},
		{name: "too deep", ring: plain, chains: podsUnder("Secret/a", 9), excluded: placement.NoMainOwner, flaw: placement.TooDeep, reads: 8},

		{name: "own kind", ring: nested, chains: "Secret/c > Pod/b > Secret/a > Pod/x", key: "/Secret/ns/a", reads: 3},
		{name: "own kind, owner missing", ring: nested, chains: "Secret/c > Secret/a?", key: "/Secret/ns/a", flaw: placement.MissingOwner, reads: 1},
		{name: "main that owns itself", ring: nested, chains: "Secret/a > Secret/a", key: "/Secret/ns/a", flaw: placement.Cycle},
		{name: "cluster-scoped object with a namespaced owner", ring: nested, chains: "Node/n > Secret/a", excluded: placement.NoMainOwner},

		{name: "selected", ring: pooled, chains: "Secret/a+", key: "/Secret/ns/a"},
		{name: "not selected", ring: pooled, chains: "Secret/a", excluded: placement.ObjectNotSelected},
		{name: "objectSelector tests no child", ring: pooled, chains: "Pod/c > Secret/a+", key: "/Secret/ns/a", reads: 1},
		{name: "child of an owner that is not selected", ring: pooled, chains: "Pod/c > Secret/a", excluded: placement.NoMainOwner, reads: 1},
		{name: "main follows a selected owner", ring: pooledNested, chains: "Secret/c > Secret/a+", key: "/Secret/ns/a", reads: 1},
		{name: "main does not follow another pool's", ring: pooledNested, chains: "Secret/c+ > Secret/a", key: "/Secret/ns/c", reads: 1},

		{name: "namespace selected", ring: plain + selective, chains: "Secret/a, Namespace/ns+", key: "/Secret/ns/a", reads: 1},
		{name: "namespace not selected", ring: plain + selective, chains: "Pod/c > Node/a, Namespace/ns", excluded: placement.NamespaceNotSelected, reads: 1},
		{name: "a Namespace's own labels", ring: plain + selective, chains: "Namespace/other, Namespace/ns+", excluded: placement.NamespaceNotSelected},
		{name: "namespaceSelector tests no Node", ring: plain + selective, chains: "Node/a", key: "/Node/a"},

		{name: "by namespace", ring: plain + byNamespace, chains: "Secret/", key: "/Namespace/ns"},
		{name: "by namespace, no owner", ring: plain + byNamespace, chains: "Pod/c", key: "/Namespace/ns"},
		{name: "by namespace, cluster-scoped owner", ring: plain + byNamespace, chains: "Pod/c > Node/a", key: "/Namespace/ns"},
		{name: "by namespace, cluster-scoped", ring: plain + byNamespace, chains: "Node/a", key: "/Node/a"},
		{name: "by namespace, not selected", ring: pooled + byNamespace, chains: "Secret/a", excluded: placement.ObjectNotSelected},

		{name: "owner of a mistyped resource", ring: mistyped, chains: "Pod/c > Secret/a", excluded: placement.NoMainOwner, flaw: placement.UnknownOwner},
		{name: "rest of a mistyped ring", ring: mistyped, chains: "Pod/c > ConfigMap/a", key: "/ConfigMap/ns/a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ring, _ := resolve(c.ring)
			w := worldOf(strings.Split(c.chains, ", ")...)
			id := strings.TrimRight(strings.Fields(c.chains)[0], "+,")
			got, err := w.place(ring, id)
			if err != nil || got.Key != c.key || got.Excluded != c.excluded || got.Flaw != c.flaw || w.reads != c.reads {
				t.Fatalf("got %+v, %v after %d reads; want %+v", got, err, w.reads, c)
			}
			if c.key != "" && got.Partition != c.key.Partition(16) {
				t.Errorf("partition %d is not that of the key", got.Partition)
			}
			if w.err = errors.New("unreachable"); c.reads > 0 && c.flaw != placement.MissingOwner {
				if _, err := w.place(ring, id); !errors.Is(err, w.err) {
					t.Errorf("a failed read gave %v", err)
				}
			}
		})
	}
}

func TestResolveGroup(t *testing.T) {
	deployments, replicaSets := v1alpha1.GroupResource{Group: "apps", Resource: "deployments"}, v1alpha1.GroupResource{Group: "apps", Resource: "replicasets"}
	named := v1alpha1.RingResource{GroupResource: deployments}
	all := v1alpha1.RingResource{
		GroupResource:  v1alpha1.GroupResource{Group: "apps", Resource: v1alpha1.AllResources},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}},
	}
	for _, resources := range [][]v1alpha1.RingResource{{named, all}, {all, named}} {
		spec := &v1alpha1.ControllerRing{Spec: v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare, Resources: resources}}
		ring, err := placement.Resolve(spec, mapper(), deployments, replicaSets, v1alpha1.GroupResource{Resource: "secrets"})
		if err != nil || len(ring.Kinds) != 2 {
			t.Fatalf("got %+v, %v", ring.Kinds, err)
		}
		for _, kind := range ring.Kinds {
			if implied := kind.Kind == "ReplicaSet"; !kind.Main || kind.Implied != implied || kind.ObjectSelector.Empty() == implied {
				t.Errorf("got %+v, want an entry by name to win over the group's", kind)
			}
		}
	}
}

func TestEmptyGroupCostsNoChildItsLabel(t *testing.T) {
	ring, err := resolve(`resources: [{group: apps, resource: "*", controlledResources: [{resource: pods}]}]`)
	if err != nil {
		t.Fatal(err)
	}
	label := placement.Label{Value: "3", Present: true}
	for version, want := range map[string]placement.Flaw{"apps/v1": placement.UnknownOwner, "batch/v1": ""} {
		pod := &metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: version, Kind: "Any", Name: "a", Controller: new(true)}}}
		placed, err := ring.Place(t.Context(), &ring.Kinds[0], pod, worldOf())
		if got := ring.LabelFor(&ring.Kinds[0], placed, label); err != nil || got != label || placed.Flaw != want {
			t.Errorf("with an owner in %s: got %+v, %+v, %v", version, got, placed, err)
		}
	}
}

func TestResolve(t *testing.T) {
	for _, c := range []struct {
		ring, kinds, field string
		is                 func(error) bool
	}{
		{ring: nested, kinds: "secrets main controlled, pods controlled, nodes controlled"},
		{ring: `resources: [{group: apps, resource: deployment}]`, kinds: "deployments main"},
		{ring: `resources: [{resource: deployments}]`, field: "spec.resources[0]", is: meta.IsNoMatchError},
		{ring: `resources: [{group: app, resource: deployments}]`, field: "spec.resources[0]", is: meta.IsNoMatchError},
		{ring: mistyped, kinds: "pods controlled, configmaps main", field: "spec.resources[0]", is: meta.IsNoMatchError},
		{ring: `resources: [{resource: pods}], namespaceSelector: {matchLabels: {"a b": c}}`, kinds: "pods main", field: "spec.namespaceSelector", is: isInvalidSelector},
		{ring: `resources: [{resource: pods, objectSelector: {matchLabels: {partition.ringshard.dev/r: "1"}}}]`, kinds: "pods main", field: "own label", is: isInvalidSelector},
	} {
		ring, err := resolve(c.ring)
		var kinds []string
		for _, k := range ring.Kinds {
			kinds = append(kinds, k.Resource.Resource+map[bool]string{true: " main"}[k.Main]+map[bool]string{true: " controlled"}[k.Controlled])
		}
		if got := strings.Join(kinds, ", "); got != c.kinds {
			t.Errorf("%s: got kinds %q, want %q", c.ring, got, c.kinds)
		}
		if c.is == nil && err != nil || c.is != nil && (!c.is(err) || !strings.Contains(err.Error(), c.field)) {
			t.Errorf("%s: got error %v, want one about %q", c.ring, err, c.field)
		}
	}
}

func isInvalidSelector(err error) bool { return errors.Is(err, placement.ErrInvalidSelector) }

func TestLabelFor(t *testing.T) {
	const badSelector = plain + `, namespaceSelector: {matchLabels: {"a b": c}}`
	in, out := placement.Placement{Partition: 3}, placement.Placement{Excluded: placement.NoMainOwner}
	missing, unknown, cycle := out, out, out
	missing.Flaw, unknown.Flaw, cycle.Flaw = placement.MissingOwner, placement.UnknownOwner, placement.Cycle
	label := func(value string) placement.Label { return placement.Label{Value: value, Present: value != ""} }
	for _, c := range []struct {
		ring                 string
		placed               placement.Placement
		has, stored, created string
	}{
		{plain, in, "", "3", "3"},
		{plain, in, "03", "3", "3"},
		{plain, out, "3", "", ""},
		{plain, cycle, "3", "", ""},
		{plain, missing, "5", "5", "5"},
		{plain, missing, "16", "", ""},
		{mistyped, in, "", "3", "3"},
		{mistyped, in, "5", "5", "3"},
		{mistyped, out, "5", "5", ""},
		{mistyped, unknown, "5", "5", "5"},
		{badSelector, in, "", "", ""},
		{badSelector, out, "5", "5", "5"},
	} {
		ring, _ := resolve(c.ring)
		main, child := &placement.Kind{Main: true}, &placement.Kind{Controlled: true}
		if kept := ring.LabelFor(child, c.placed, label(c.has)); c.placed.Excluded != "" && kept != label(c.has) {
			t.Errorf("%+v: a child in no partition got %v", c, kept)
		}
		stored, created := ring.LabelFor(main, c.placed, label(c.has)), ring.LabelForNew(main, c.placed, label(c.has))
		if stored != label(c.stored) || created != label(c.created) {
			t.Errorf("%+v: got %v when stored, and %v when created", c, stored, created)
		}
	}
}

func TestOwnersThatAreNotControllers(t *testing.T) {
	ring, _ := resolve(nested)
	owner := func(name string) metav1.OwnerReference {
		return metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: name}
	}
	for _, c := range []struct {
		kind   string
		owners []metav1.OwnerReference
		key    partition.Key
	}{
		{"Pod", []metav1.OwnerReference{owner("a")}, "/Secret/ns/a"},
		{"Pod", []metav1.OwnerReference{owner("a"), owner("b")}, ""},
		{"Secret", []metav1.OwnerReference{owner("a")}, "/Secret/ns/c"},
	} {
		kind := kindOf(ring, c.kind)
		placed, err := ring.Place(t.Context(), kind, &metav1.ObjectMeta{Namespace: "ns", Name: "c", OwnerReferences: c.owners}, worldOf("Secret/a"))
		if label := ring.LabelFor(kind, placed, placement.Label{Value: "1", Present: true}); err != nil || placed.Key != c.key || label.Present != (c.key != "") {
			t.Errorf("%+v: got %+v, %+v, %v", c, placed, label, err)
		}
	}
}

func TestPlaceProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := rapid.SampledFrom([]string{plain, nested, pooled, pooledNested}).Draw(t, "ring") + rapid.SampledFrom([]string{"", byNamespace}).Draw(t, "by")
		ring, _ := resolve(spec)
		var ids, chains []string
		for i := range rapid.IntRange(1, 14).Draw(t, "objects") {
			ids = append(ids, rapid.SampledFrom(ring.Kinds).Draw(t, "kind").Kind+"/o"+strconv.Itoa(i))
		}
		owners := map[string]string{}
		for i, id := range ids {
			chain := id + rapid.SampledFrom([]string{"", "+"}).Draw(t, "selected")
			// Mostly the object before, which makes long chains.
			if owner := rapid.OneOf(rapid.Just(i-1), rapid.IntRange(-1, len(ids)-1)).Draw(t, "owner"); owner >= 0 {
				owners[id], chain = ids[owner], chain+" > "+ids[owner]
			}
			chains = append(chains, chain)
		}
		w := worldOf(chains...)

		for _, id := range ids {
			w.reads = 0
			kind := kindOf(ring, id)
			placed, err := w.place(ring, id)
			if err != nil || w.reads > placement.MaxDepth {
				t.Fatalf("%s: %v after %d reads", id, err, w.reads)
			}
			if kind.Main && w.objects[id].Labels != nil && placed.Excluded != "" {
				t.Fatalf("%s is a selected main object, but %s", id, placed.Excluded)
			}
			if placed.Excluded != "" || placed.Flaw != "" {
				continue
			}
			if !ring.FollowsOwner(kind) && placed.Key != ring.OwnKey(kind, "ns", w.objects[id].Name) {
				t.Fatalf("%s follows no owner, but has the key %s", id, placed.Key)
			}
			rootID := placed.Root.Kind.Kind + "/" + placed.Root.Name
			if root, _ := w.place(ring, rootID); root.Key != placed.Key && (root.Excluded == "" || kind.Main) {
				t.Fatalf("%s has the key %s, but its root is at %+v", id, placed.Key, root)
			}
			if rootID != id {
				depths := make([]int, 2)
				for i, of := range []string{owners[id], id} {
					depths[i], _ = ring.Depth(context.Background(), kindOf(ring, of), w.objects[of], w)
				}
				if !slices.Equal(depths, []int{depths[0], depths[0] + 1}) {
					t.Fatalf("%s and its child %s have the depths %v", owners[id], id, depths)
				}
			}
		}
	})
}
