package shardcache

import "testing"

func TestStepFor(t *testing.T) {
	for _, c := range []struct{ objects, partitions, want int }{
		{0, 1024, 0},
		{8_000, 1024, 0},
		{20_000, 1024, 409},
		{50_000, 1024, 163},
		{2_000_000, 1024, 86},
		{2_000_000, 20, 2},
		{2_000_000, 1, 1},
	} {
		if got := stepFor(stepObjects, float64(c.objects)/float64(c.partitions), c.partitions); got != c.want {
			t.Errorf("%d objects in %d partitions: got %d, want %d", c.objects, c.partitions, got, c.want)
		}
	}
}
