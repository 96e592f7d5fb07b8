package checker

import (
	"slices"
	"testing"
	"time"
)

func TestMoves(t *testing.T) {
	failed, later := Record{At: time.Second, Op: OpRetry, Process: "a", Object: "x"}, Record{At: time.Minute, Op: OpGreen, Process: User}
	for name, c := range map[string]struct {
		records []Record
		want    []Kind
	}{
		"cancelled":               {[]Record{{Op: OpCancelled, Process: "a", Object: "x"}}, []Kind{Cancelled}},
		"never retried":           {[]Record{failed, later}, []Kind{Dropped}},
		"retried elsewhere":       {[]Record{failed, {At: 2 * time.Second, Op: OpBegin, Process: "b", Reconcile: 1, Object: "x"}, later}, nil},
		"lost with its process":   {[]Record{failed, {At: 2 * time.Second, Op: OpStop, Process: "a"}, later}, nil},
		"failed at the run's end": {[]Record{failed}, nil},
	} {
		var got []Kind
		for _, v := range Check(c.records).Violations {
			got = append(got, v.Kind)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
