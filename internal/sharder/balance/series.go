package balance

import (
	"math"
	"slices"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// series are a shard's samples since its partitions last changed, the oldest first.
type series struct {
	partitions partition.Set
	latest     int64
	samples    []sample
}

type sample struct {
	each []float64
	sum  float64
	// backlog says that a request waited longer than a reconcile took.
	backlog bool
}

// add reports whether the load is a new sample of exactly the granted partitions.
func (s *series) add(granted partition.Set, load *protocol.Load) bool {
	if s.partitions != granted {
		s.partitions, s.samples = granted, nil
	}
	if load.Sample == s.latest || load.Partitions != granted {
		return false
	}
	s.latest = load.Sample
	each, sum := load.Work()
	s.samples = append(s.samples[max(0, len(s.samples)+1-mostSamples):], sample{each, sum, load.Waiting > load.BusyWorkers()+1})
	return true
}

func (s *series) idle() bool {
	return !slices.ContainsFunc(s.samples, func(s sample) bool { return s.sum > 0 })
}

// backlogs returns how many of the last n samples have one.
func (s *series) backlogs(n int) (count int) {
	for _, sample := range s.samples[len(s.samples)-n:] {
		if sample.backlog {
			count++
		}
	}
	return count
}

// means returns each partition's load over n samples, which end skip samples before the latest.
func (s *series) means(n, skip int) []float64 {
	means, part := make([]float64, len(s.samples[0].each)), 1/float64(n)
	for _, sample := range s.samples[len(s.samples)-skip-n:][:n] {
		for i, load := range sample.each {
			means[i] += load * part
		}
	}
	return means
}

// mean returns the shard's load over its last n samples.
func (s *series) mean(n int) (mean float64) {
	for _, sample := range s.samples[len(s.samples)-n:] {
		mean += sample.sum / float64(n)
	}
	return mean
}

// doubt returns how far the mean of the last n samples may be above the truth: 6 standard errors for 8
// samples, and about 4 for many. The partition at index without is left out, unless that is negative.
func (s *series) doubt(n, without int) float64 {
	loads, steps := make([]float64, len(s.samples)), make([]float64, len(s.samples)-1)
	for i, sample := range s.samples {
		if loads[i] = sample.sum; without >= 0 {
			loads[i] -= sample.each[without]
		}
		if i > 0 {
			steps[i-1] = math.Abs(loads[i] - loads[i-1])
		}
	}
	var sum, squares float64
	for _, load := range loads[len(loads)-n:] {
		sum, squares = sum+load, squares+load*load
	}
	// A few samples can agree by chance. The median step between all of them is about their deviation
	// too, and a change of load does not raise it.
	slices.Sort(steps)
	count := float64(n)
	deviation := max(math.Sqrt(max(squares-sum*sum/count, 0)/(count-1)), steps[len(steps)/2])
	return (4 + 16/count) * deviation / math.Sqrt(count)
}
