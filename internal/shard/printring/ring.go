package printring

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/template"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/shard/plan"
)

// maxControlled is the most controlled resources that a main one can list.
const maxControlled = 32

// Ring is what is known of a program.
type Ring struct {
	Name, LeaseNamespace string
	// ServiceAccount is empty for every one in LeaseNamespace.
	ServiceAccount string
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
	Plan    plan.Plan
}

//go:embed ring.yaml.tmpl
var text string

var page = template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote, "lines": strings.Lines}).Parse(text))

func sorted(resources []schema.GroupResource) []schema.GroupResource {
	return slices.Compact(slices.SortedFunc(slices.Values(resources), func(a, b schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	}))
}

const (
	namespaceVariable = "RINGSHARD_PRINT_NAMESPACE"
	accountVariable   = "RINGSHARD_PRINT_SERVICE_ACCOUNT"
	fileVariable      = "RINGSHARD_PRINT_FILE"
)

// Variables are those that say what is printed, and where.
var Variables = []string{cacheVariable, namespaceVariable, accountVariable, fileVariable}

func (r *Ring) fromEnvironment() (err error) {
	name := func(variable string, field *string, problems func(string) []string) {
		if text := strings.ToLower(strings.TrimSpace(os.Getenv(variable))); text != "" {
			if *field = text; len(problems(text)) > 0 {
				err = errors.Join(err, fmt.Errorf("%s is %.80q: it must be a name alone, of letters, digits and '-'", variable, text))
			}
		}
	}
	r.Cache, err = askedCache()
	name(namespaceVariable, &r.LeaseNamespace, validation.IsDNS1123Label)
	name(accountVariable, &r.ServiceAccount, validation.IsDNS1123Subdomain)
	return err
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
			escalates := resource.Group == rbacv1.GroupName && r.Cache == v1alpha1.CacheShare
			if escalates {
				escalating = append(escalating, resource)
			}
			return escalates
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
		var unlabellable string
		if len(escalating) > 0 {
			unlabellable = " with cache Share, since the sharder cannot label roles and bindings"
		}
		return fmt.Errorf("there is no ring to print: nothing can be divided%s.\n%s\n"+
			"If the program adds its controllers later, use RINGSHARD_EMBEDDED=true, which waits for them. Or write the ring by hand, with %q as the resource of each of its API groups, "+
			"and give shard.OnEveryReplica(mgr) to what adds them", unlabellable, r.Plan, v1alpha1.AllResources)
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
