package shardcache

import "cmp"

const (
	// stepObjects is about as many objects as can be listed in half a second.
	stepObjects = 8000
	// maxSteps bounds the steps in which a whole ring moves. The API server scans every object of a
	// resource for each, which costs a thirtieth of listing them all: more steps would be mostly scans.
	maxSteps = 12
)

// Step returns about how many partitions to list at a time, or 0 for all.
func (c *Cache) Step() int {
	return stepFor(cmp.Or(c.StepObjects, stepObjects), c.density(), c.Layouts.Current().Partitions)
}

// stepFor returns how many partitions make a step of about this many objects, or 0 if all of them fit.
func stepFor(objects, density float64, partitions int) int {
	if density*float64(partitions) <= objects {
		return 0
	}
	return max(int(objects/density), (partitions+maxSteps-1)/maxSteps)
}
