package printring

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"text/template"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// maxControlled is the most controlled resources that a main one can list.
const maxControlled = 32

// Ring is what is known of a program.
type Ring struct {
	Name, LeaseNamespace string
	// Cache is empty unless the user or the live ring says it. Such a file changes no ring's mode, wherever it is applied.
	Cache v1alpha1.Cache
	// Unread is set if the cluster could not be asked for the live ring.
	Unread bool
	// Namespaces is empty for all.
	Namespaces []string
	// Resources has the controlled resources of each main one.
	Resources map[schema.GroupResource][]schema.GroupResource
	// Guessed are those whose names the API server did not confirm.
	Guessed []schema.GroupResource
	// FollowsDefinitions is set if a controller for CustomResourceDefinitions was left out.
	FollowsDefinitions bool
}

//go:embed ring.yaml.tmpl
var text string

var page = template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(text))

func sorted(resources []schema.GroupResource) []schema.GroupResource {
	return slices.Compact(slices.SortedFunc(slices.Values(resources), func(a, b schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	}))
}

// Write writes the YAML documents.
func (r Ring) Write(out io.Writer) error {
	type main struct {
		schema.GroupResource
		Controlled []schema.GroupResource
	}
	var (
		mains                         []main
		labelled, escalating, surplus []schema.GroupResource
	)
	// The API server lets nobody patch a role or a binding that grants more than the writer has.
	labellable := func(resources []schema.GroupResource) []schema.GroupResource {
		return slices.DeleteFunc(sorted(resources), func(resource schema.GroupResource) bool {
			if resource.Group == rbacv1.GroupName {
				escalating = append(escalating, resource)
			}
			return resource.Group == rbacv1.GroupName
		})
	}
	for _, resource := range labellable(slices.Collect(maps.Keys(r.Resources))) {
		controlled := labellable(r.Resources[resource])
		if len(controlled) > maxControlled {
			controlled, surplus = controlled[:maxControlled], append(surplus, controlled[maxControlled:]...)
		}
		mains = append(mains, main{resource, controlled})
		labelled = append(append(labelled, resource), controlled...)
	}
	if len(mains) == 0 {
		return fmt.Errorf("there is no ring to print: before the start, no controller is For a resource that the sharder could label. "+
			"If the program adds its controllers later, write the ring by hand, with %q as the resource of each of its API groups, "+
			"and give shard.OnEveryReplica(mgr) to what adds them", v1alpha1.AllResources)
	}
	// A cache that is confined to namespaces still has every Namespace, which a selector would take from the controller.
	var unselected []string
	if slices.Contains(labelled, schema.GroupResource{Resource: "namespaces"}) {
		r.Namespaces, unselected = nil, r.Namespaces
	}
	return page.Execute(out, struct {
		Ring
		Mains                                  []main
		Labelled, Escalating, Surplus, Guesses []schema.GroupResource
		Unselected                             []string
		Aggregate, Variable                    string
	}{r, mains, sorted(labelled), sorted(escalating), sorted(surplus), sorted(r.Guessed), unselected, v1alpha1.LabelAggregateToSharder, cacheVariable})
}
