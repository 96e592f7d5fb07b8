package placement

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// Label is the state of a ring's label on an object. The zero value is no label.
type Label struct {
	Value   string
	Present bool
}

// LabelOf returns the label that obj carries.
func (r *Ring) LabelOf(obj metav1.Object) Label {
	value, present := obj.GetLabels()[r.Label]
	return Label{Value: value, Present: present}
}

// LabelFor returns the label that an object should carry, given its placement and the label that it
// has. Where the placement rests on a guess, the label stays as it is.
//
// A child that is in no partition keeps its label too. Something may select it by a copy of that, or it
// may be about to be adopted. It is the label on a main object that gets anything reconciled.
func (r *Ring) LabelFor(kind *Kind, placed Placement, current Label) Label {
	p, ok := partition.ParseLabel(current.Value)
	switch {
	case r.badSelector, r.incomplete && current.Present, placed.Flaw == UnknownOwner:
		return current
	case placed.Flaw == MissingOwner && ok && p < r.Partitions:
		return current
	case placed.Excluded == "":
		return Label{Value: strconv.Itoa(placed.Partition), Present: true}
	case kind.Main, placed.Excluded == SeveralOwners:
		return Label{}
	default:
		return current
	}
}

// LabelForNew is LabelFor for an object that is being created. The label that a main object comes with
// counts only where its placement rests on a guess, as when a backup is restored children first.
func (r *Ring) LabelForNew(kind *Kind, placed Placement, sent Label) Label {
	if kind.Main && !r.badSelector && placed.Flaw != MissingOwner && placed.Flaw != UnknownOwner {
		sent = Label{}
	}
	return r.LabelFor(kind, placed, sent)
}
