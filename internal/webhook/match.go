package webhook

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// maxChanges is well within the API server's limits on an expression's length and cost.
const maxChanges = 32 << 10

// matchConditions lets every CREATE through, and an UPDATE only if the handler may have to act. An
// error in an expression would skip the webhook silently, so each field is read as an optional.
func matchConditions(ring *placement.Ring) []admissionregistrationv1.MatchCondition {
	resourcesOf := map[string][]string{}
	for _, kind := range ring.Kinds {
		keys := placement.SelectorKeys(kind.ObjectSelector)
		if kind.GroupKind == placement.NamespaceKind {
			keys = append(keys, placement.SelectorKeys(ring.NamespaceSelector)...)
		}
		var deciders []string
		for _, key := range keys {
			deciders = append(deciders, labelChanged(key))
		}
		if kind.Controlled {
			deciders = append(deciders, "object.?metadata.?ownerReferences != oldObject.?metadata.?ownerReferences")
		}
		if len(deciders) > 0 {
			test := strings.Join(deciders, " || ")
			resourcesOf[test] = append(resourcesOf[test], strconv.Quote(kind.Resource.Resource))
		}
	}
	changes := labelChanged(ring.Label)
	for _, test := range slices.Sorted(maps.Keys(resourcesOf)) {
		changes += fmt.Sprintf(` || (request.resource.resource in [%s] && (%s))`, strings.Join(resourcesOf[test], ", "), test)
		if len(changes) > maxChanges {
			changes = "true" // The handler decides.
			break
		}
	}
	expression := fmt.Sprintf(`request.operation == "CREATE" || (request.?options.?fieldManager.orValue("") != %q && (%s))`,
		labeller.FieldManager, changes)
	return []admissionregistrationv1.MatchCondition{{Name: "may-change-partition", Expression: expression}}
}

func labelChanged(key string) string {
	return fmt.Sprintf(`object.?metadata.?labels[?%[1]q] != oldObject.?metadata.?labels[?%[1]q]`, key)
}
