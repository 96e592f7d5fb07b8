package conformance_test

// A Whole ring has no entry: its cache and client are controller-runtime's.
var (
	share   = []string{"share", "widened", "packed"}
	partial = []string{"share", "packed"}
)

// differences are all the ways in which a subject is known not to conform. Each is asserted, so one
// that is fixed fails its spec until its entry is removed.
var differences = []difference{
	{partial, "reads typed objects from the cache, even one that is not there yet", inRing, "b=2",
		"A Get that misses asks the API server, since the object may be another shard's."},
	{partial, "is complete as soon as WaitForCacheSync returns", inRing, "",
		"A share syncs with no partitions, and the shard joins its ring only then."},
	{share, "can drop the resource version", inRing, false,
		"The informer puts the resource version back after a transform, since it goes by it."},
	{share, "get nothing that was still queued when they were removed", inRing, true,
		"A removed listener works off its queue."},
	{share, "learn what a watch has missed, and of a deletion by a tombstone", inRing, false,
		"After listing again, the informer tells only of what has changed, and so resyncs nothing."},
	{share, "comes at most once a second", inRing, true,
		"Each listener has its own ticker, with no least period."},
	{share, "ignores the shorter period of a handler that is added to a running informer", inRing, true,
		"Each listener has its own ticker, which does not depend on the informer's."},
}
