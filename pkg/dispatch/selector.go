package dispatch

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/ringshard/ringshard/internal/kube/selectors"
)

func parseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("selector %q: %w", text, err)
	}
	if !overlap(selector, selector) {
		return nil, fmt.Errorf("selector %q matches nothing: a comma means \"and\"; for \"or\", write key in (a, b)", text)
	}
	return selector, nil
}

// overlap reports whether some set of labels matches both selectors.
func overlap(a, b labels.Selector) bool {
	both, _ := selectors.Compare(a, b)
	return both
}

// equivalent reports whether two selectors match the same sets of labels. One of them must match some.
func equivalent(a, b labels.Selector) bool {
	_, same := selectors.Compare(a, b)
	return same
}
