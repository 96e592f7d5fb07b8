package webhook

import (
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// matchConditions lets every CREATE through, and an UPDATE only if the handler may have to act. An
// error in an expression would skip the webhook silently, so each field is read as an optional.
func matchConditions(ring *placement.Ring) []admissionregistrationv1.MatchCondition {
	changes := []string{labelChanged(ring.Label)}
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
			deciders = append(deciders, controllerOf("object")+" != "+controllerOf("oldObject"))
		}
		if len(deciders) > 0 {
			changes = append(changes, fmt.Sprintf(`(request.resource.resource == %q && (%s))`, kind.Resource.Resource, strings.Join(deciders, " || ")))
		}
	}
	expression := fmt.Sprintf(`request.operation == "CREATE" || (request.?options.?fieldManager.orValue("") != %q && (%s))`,
		labeller.FieldManager, strings.Join(changes, " || "))
	return []admissionregistrationv1.MatchCondition{{Name: "may-change-partition", Expression: expression}}
}

func labelChanged(key string) string {
	return fmt.Sprintf(`object.?metadata.?labels[?%[1]q] != oldObject.?metadata.?labels[?%[1]q]`, key)
}

func controllerOf(object string) string {
	return object + `.?metadata.?ownerReferences.orValue([]).filter(r, r.?controller.orValue(false)).map(r, [r.?apiVersion, r.?kind, r.?name])`
}
