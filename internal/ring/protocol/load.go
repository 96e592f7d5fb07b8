package protocol

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// The weight of a shard that states none, and the most that one may state.
const (
	DefaultWeight = 100
	MaxWeight     = 10_000
)

// busyUnit is the part of a worker that Load.Busy counts in.
const busyUnit = 1e-4

// Load is what a shard's controllers did in a few seconds. The zero value is a shard that does not say.
type Load struct {
	// Sample rises with each new measurement.
	Sample int64 `json:"sample"`
	// Partitions are those that were open throughout. Busy and Objects have a number for each.
	Partitions partition.Set `json:"partitions"`
	Busy       Numbers       `json:"busy,omitempty"`
	Objects    Numbers       `json:"objects,omitempty"`
	// Waiting is the mean number of requests that waited for one of the Workers.
	Waiting float64 `json:"waiting,omitempty"`
	Workers int32   `json:"workers"`
	Top     Top     `json:"top,omitempty"`
}

// SetBusy takes the mean number of workers that were busy in each partition.
func (l *Load) SetBusy(workers *[partition.Max]float64) {
	l.Busy = NumbersOf(l.Partitions, func(p int) uint64 { return uint64(math.Round(max(workers[p], 0) / busyUnit)) })
}

// BusyIn returns the mean number of workers that were busy in a partition.
func (l *Load) BusyIn(p int) float64 {
	if at := slices.Index(slices.Collect(l.Partitions.All()), p); at >= 0 {
		return l.Busy.Of(l.Partitions)[at] * busyUnit
	}
	return 0
}

// BusyWorkers returns the mean number of workers that were busy.
func (l *Load) BusyWorkers() (workers float64) {
	for _, n := range l.Busy.Of(l.Partitions) {
		workers += n * busyUnit
	}
	return workers
}

// Work returns the load of each of the Partitions, in workers, and their sum. Busy time cannot rise once
// all workers are taken, so it counts up to twice, by the part of the requests that wait. Counting each
// waiting request would make a shard that is a little short of workers look a thousand times as loaded.
func (l *Load) Work() (each []float64, sum float64) {
	each = l.Busy.Of(l.Partitions)
	factor := 1.0
	if l.Waiting > 0 {
		factor += l.Waiting / (l.Waiting + l.BusyWorkers())
	}
	for i := range each {
		each[i] *= busyUnit * factor
		sum += each[i]
	}
	return each, sum
}

// Numbers has a number for each partition of a set, in ascending order: unsigned LEB128, in base 64.
// It is empty if all are zero.
type Numbers string

// NumbersOf returns the numbers of the set's partitions.
func NumbersOf(set partition.Set, number func(p int) uint64) Numbers {
	var packed []byte
	for p := range set.All() {
		packed = binary.AppendUvarint(packed, number(p))
	}
	if !slices.ContainsFunc(packed, func(b byte) bool { return b != 0 }) {
		return ""
	}
	return Numbers(base64.StdEncoding.EncodeToString(packed))
}

// Of returns a number for each partition of the set. All are zero unless there are exactly that many.
func (n Numbers) Of(set partition.Set) []float64 {
	numbers := make([]float64, set.Len())
	packed, err := base64.StdEncoding.DecodeString(string(n))
	read := 0
	for ; err == nil && read < len(numbers); read++ {
		value, size := binary.Uvarint(packed)
		if size <= 0 {
			break
		}
		numbers[read], packed = float64(value), packed[size:]
	}
	if read < len(numbers) || len(packed) > 0 {
		clear(numbers)
	}
	return numbers
}
