package shardcache

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/holdings"
)

const (
	testLabel      = "p"
	testPartitions = 4
)

// history is an API server's past: the objects at each resource version, the first being 1.
type history []map[string]*corev1.Secret

func (h *history) write(name string, p int) {
	next := maps.Clone((*h)[len(*h)-1])
	if delete(next, name); p >= 0 {
		obj := &corev1.Secret{}
		obj.Name, obj.ResourceVersion = name, strconv.Itoa(len(*h)+1)
		if p < testPartitions {
			obj.Labels = map[string]string{testLabel: strconv.Itoa(p)}
		}
		next[name] = obj
	}
	*h = append(*h, next)
}

func (h history) selected(version int, partitions partition.Set) map[string]*corev1.Secret {
	objects := maps.Clone(h[version-1])
	maps.DeleteFunc(objects, func(_ string, obj *corev1.Secret) bool {
		return !among(partitions, place(obj).partition)
	})
	return objects
}

func (h history) list(partitions partition.Set, want holdings.Stays) *listing {
	l := &listing{partitions: partitions, stays: &want, resourceVersion: strconv.Itoa(len(h))}
	objects := h.selected(len(h), partitions)
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		l.objects = append(l.objects, place(objects[name]))
	}
	return l
}

func place(obj client.Object) placed {
	if p, ok := partition.ParseLabel(obj.GetLabels()[testLabel]); ok {
		return placed{Object: obj, partition: p}
	}
	return placed{Object: obj, partition: Everywhere, unlabelled: true}
}

// deliver gives the view the event after its resume point, as a watch with its selector would.
func (h history) deliver(v *view) bool {
	at, _ := strconv.Atoi(v.resumeAt)
	held := v.have.Partitions()
	if held.Empty() || at == len(h) {
		return false
	}
	before, now := h.selected(at, held), h.selected(at+1, held)
	kind, obj := watch.Bookmark, &corev1.Secret{}
	for name, old := range before {
		if now[name] == nil {
			kind, obj = watch.Deleted, old.DeepCopy()
		}
	}
	for name, current := range now {
		if before[name] != current {
			kind, obj = watch.Modified, current.DeepCopy()
		}
	}
	obj.ResourceVersion = strconv.Itoa(at + 1)
	v.apply(kind, place(obj))
	return true
}

func versions[T client.Object](objects []T) map[string]string {
	byName := map[string]string{}
	for _, obj := range objects {
		byName[obj.GetName()] = obj.GetResourceVersion()
	}
	return byName
}

func stored(v *view) []client.Object {
	var objects []client.Object
	for _, item := range v.store.List() {
		objects = append(objects, item.(client.Object))
	}
	return objects
}

func newTestView(handler toolscache.ResourceEventHandler) *view {
	return new(newView(toolscache.NewStore(toolscache.MetaNamespaceKeyFunc), func(n notification) { n(handler) }))
}

func TestViewFollowsAnyInterleaving(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			server   = history{{}}
			want     holdings.Stays
			lastID   uint64
			inFlight *listing
		)
		v := newTestView(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, obj any) {
			if !protocol.After(obj.(client.Object).GetResourceVersion(), old.(client.Object).GetResourceVersion()) {
				t.Fatalf("an update went from %v to %v", old, obj)
			}
		}})
		finishList := func() {
			if inFlight.partitions.Empty() { // A feed makes no such list.
				inFlight = nil
				return
			}
			for v.lags(inFlight) {
				if !server.deliver(v) {
					t.Fatal("the list waits for a watch that has shown everything")
				}
			}
			v.splice(inFlight, &want)
			// Fresh: nothing in a gained partition is older than the list says.
			have := versions(stored(v))
			for _, obj := range inFlight.objects {
				if inFlight.stays.Same(&want).Has(obj.partition) && !protocol.Reached(have[obj.GetName()], obj.GetResourceVersion()) {
					t.Fatalf("%s is cached at %q, but was listed at %s", obj.GetName(), have[obj.GetName()], obj.GetResourceVersion())
				}
			}
			if !inFlight.partitions.Intersect(inFlight.stays.Same(&want)).Empty() {
				// An object with no label is as it was at the list, or later.
				at, _ := strconv.Atoi(inFlight.resourceVersion)
				for obj := range v.common {
					if !slices.ContainsFunc(server[at-1:], func(state map[string]*corev1.Secret) bool {
						return state[obj.GetName()] != nil && state[obj.GetName()].ResourceVersion == obj.GetResourceVersion()
					}) {
						t.Fatalf("%v is older than the list at %d", obj, at)
					}
				}
			}
			inFlight = nil
		}
		write := func(t *rapid.T) {
			server.write(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name"), rapid.IntRange(-1, testPartitions).Draw(t, "to"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"write":       write,
			"write again": write,
			"deliver": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "events") {
					server.deliver(v)
				}
			},
			"gain or lose": func(t *rapid.T) {
				p := rapid.IntRange(0, testPartitions-1).Draw(t, "partition")
				if lastID++; want[p] == 0 {
					want[p] = lastID
				} else {
					want[p] = 0
				}
				v.drop(&want)
			},
			"list": func(*rapid.T) {
				if inFlight == nil {
					inFlight = server.list(want.Partitions().Minus(v.have.Partitions()), want)
				} else {
					finishList()
				}
			},
			"expire": func(t *rapid.T) {
				if rapid.IntRange(0, 5).Draw(t, "expired") == 0 {
					inFlight = nil
					v.replace(server.list(want.Partitions(), want), &want)
				}
			},
			"": func(t *rapid.T) {
				objects := stored(v)
				if len(objects) != len(v.partitions)+len(v.common) {
					t.Fatalf("there are %d objects, and partitions for %d", len(objects), len(v.partitions))
				}
				for _, obj := range objects {
					if p := place(obj).partition; !among(want.Partitions(), p) || p != Everywhere && int(v.partitions[obj]) != p {
						t.Fatalf("%v is cached outside %v", obj, want.Partitions())
					}
				}
			},
		})

		if inFlight != nil {
			finishList()
		}
		inFlight = server.list(want.Partitions().Minus(v.have.Partitions()), want)
		finishList()
		for server.deliver(v) {
		}
		expected := versions(slices.Collect(maps.Values(server.selected(len(server), want.Partitions()))))
		if got := versions(stored(v)); !maps.Equal(got, expected) {
			t.Fatalf("the view ended as %v, the server as %v", got, expected)
		}
	})
}

func TestViewTellsHandlers(t *testing.T) {
	var told []string
	name := func(obj any) string {
		key, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(obj)
		return key
	}
	v := newTestView(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, initial bool) { told = append(told, "add "+name(obj)+" "+strconv.FormatBool(initial)) },
		UpdateFunc: func(_, obj any) { told = append(told, "update "+name(obj)) },
		DeleteFunc: func(obj any) { told = append(told, "delete "+name(obj)) },
	})
	expect := func(change string, want ...string) {
		t.Helper()
		if !slices.Equal(told, want) {
			t.Errorf("%s: handlers were told %q, want %q", change, told, want)
		}
		told = nil
	}

	server, want := history{{}}, holdings.Stays{0: 1}
	server.write("stays", 0)
	server.write("moves", 1)
	v.splice(server.list(partition.Of(0), want), &want)
	expect("first gain", "add stays true")

	server.write("moves", 1)
	want[1] = 2
	v.splice(server.list(partition.Of(1), want), &want)
	server.deliver(v)
	expect("second gain, and an event that its list had covered", "add moves true")

	want[1] = 0
	v.drop(&want)
	expect("loss")

	server.write("short-lived", 0)
	server.deliver(v)
	expect("creation", "add short-lived false")

	server.write("short-lived", -1)
	server.write("new", 0)
	v.replace(server.list(want.Partitions(), want), &want)
	expect("list after an expired watch", "add new false", "delete short-lived")
}

func TestViewSurvivesAReaderThatEditsALabel(t *testing.T) {
	v, server, want := newTestView(toolscache.ResourceEventHandlerFuncs{}), history{{}}, holdings.Stays{0: 1}
	server.write("edited", 0)
	v.splice(server.list(partition.Of(0), want), &want)
	stored(v)[0].SetLabels(nil)
	v.drop(&holdings.Stays{})
	if left := stored(v); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
