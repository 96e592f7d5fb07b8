package protocol

import (
	"cmp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

func TestCacheOf(t *testing.T) {
	const share, whole = v1alpha1.CacheShare, v1alpha1.CacheWhole
	for name, c := range map[string]struct {
		spec, status v1alpha1.Cache
		ready        string
		table        *Table
		want, inUse  v1alpha1.Cache
	}{
		"new":                              {want: whole},
		"new, with an earlier one's table": {table: &Table{RingUID: "other"}, want: whole},
		"new, and Share":                   {spec: share, want: share},
		"changing to Share":                {spec: share, status: whole, table: &Table{RingUID: "uid", Whole: true}, want: share, inUse: whole},
		"changing to Whole":                {spec: whole, status: share, table: &Table{RingUID: "uid"}, want: whole, inUse: share},
		"unset, with a Share table":        {table: &Table{RingUID: "uid"}, want: share},
		"unset, with a status that lags":   {status: share, table: &Table{RingUID: "uid", Whole: true}, want: whole},
		"unset, with a garbled table":      {status: share, table: &Table{RingUID: "uid", Whole: true, Problem: "garbled"}, want: share},
		"Share, and lost its table":        {status: share, want: share},
		"Whole, broken and lost its table": {status: whole, ready: "UnknownResource", want: whole},
		"stored with no status.cache":      {ready: "Labelled", want: share},
		"the same, and broken":             {ready: "UnknownResource", want: share},
		"the same, and Whole":              {ready: ReasonNoLabelsNeeded, want: whole},
	} {
		ring := &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{UID: "uid"}}
		ring.Spec.Cache, ring.Status.Cache = c.spec, c.status
		if c.ready != "" {
			ring.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: c.ready}}
		}
		if got, inUse := CacheOf(ring, c.table), CacheInUse(ring, c.table); got != c.want || inUse != cmp.Or(c.inUse, c.want) {
			t.Errorf("%s: the ring asks for %s, and works in %s", name, got, inUse)
		}
	}
}
