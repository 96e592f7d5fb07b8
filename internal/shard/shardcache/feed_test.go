package shardcache

import (
	"testing"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

func TestNextStep(t *testing.T) {
	for _, c := range []struct {
		missing, step int
		want          string
	}{
		{0, 0, ""},
		{0, 86, ""},
		{1024, 0, "0-1023"},
		{1, 86, "0"},
		{128, 86, "0-127"},
		{129, 86, "64-128"},
		{171, 86, "85-170"},
		{3, 1, "2"},
	} {
		if got := nextStep(partition.First(c.missing), c.step).String(); got != c.want {
			t.Errorf("%d missing, steps of %d: got %q, want %q", c.missing, c.step, got, c.want)
		}
	}
}
