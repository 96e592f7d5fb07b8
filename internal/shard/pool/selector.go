// Package pool follows which namespaces a pool's selector matches.
package pool

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Variable is where the selector comes from.
const Variable = "RINGSHARD_POOL"

// Canonical returns one text for the usual ways to write a selector, since the text names the pool.
func Canonical(text string) (string, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return "", fmt.Errorf("%s is %.200q: it must be a label selector on namespaces, such as env=sandbox: %w", Variable, text, err)
	}
	terms := make([]string, len(requirements))
	for i, r := range requirements {
		switch values := r.Values().List(); {
		case len(values) == 1 && (r.Operator() == selection.In || r.Operator() == selection.DoubleEquals):
			terms[i] = r.Key() + "=" + values[0]
		case len(values) == 1 && r.Operator() == selection.NotIn:
			terms[i] = r.Key() + "!=" + values[0]
		default:
			terms[i] = r.String()
		}
	}
	slices.Sort(terms)
	if text = strings.Join(slices.Compact(terms), ","); len(text) > protocol.MaxSelector {
		return "", fmt.Errorf("%s has %d bytes, and may have %d: label the namespaces, and select by that label", Variable, len(text), protocol.MaxSelector)
	}
	return text, nil
}
