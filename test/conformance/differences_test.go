package conformance_test

var shardNew = []string{"shard-new"}

// differences are all the ways in which a subject is known not to conform. Each is asserted, so one
// that is fixed fails its spec until its entry is removed.
var differences = []difference{
	// The client.
	{shardNew, "reads the types in Cache.DisableFor from the API server", inRing, "a=1, a=1",
		"The shard's client reads every ring type from its cache, and does not know the manager's client options."},
	{shardNew, "reads unstructured objects from the API server", inRing, "a=1, a=1",
		"The shard's client reads ring types from its cache in every form."},
	{shardNew, "waits for its own write with Cache.EnableReadYourWritesConsistency", everyRole, succeeds,
		"Writes go through a client of the shard's own, which no read waits for."},
	{shardNew, "reads typed objects from the cache, even one that is not there yet", inRing, "b=2",
		"A Get that misses asks the API server, since the object may be another shard's."},
	{shardNew, "hides an object from Get", inRing, "hidden=out",
		"A Get that misses asks the API server, and does not apply the cache's selectors to the answer."},
	{shardNew, "spare a read that needs no cache", everyRole, notStarted,
		"The shard's client needs the ring to route any read, and has none before the start."},

	// The cache's options.
	{shardNew, "holds when it is set on the manager alone", inRing, "a=1 b=2 c=1 d=2",
		"A manager does not reveal its cache options, so the shard's cache inherits none."},
	{shardNew, "is made by the cache's NewInformer", []role{mainResource}, false,
		"The shard's cache brings its own informers, and refuses the option."},

	// What objects look like.
	{shardNew, "shows only the labels that the object was given", inRing, true,
		"The partition label is not hidden."},
	{shardNew, "can drop every label", inRing, true,
		"The informer puts the partition label back after a transform, since it goes by it."},
	{shardNew, "can drop the resource version", inRing, false,
		"The informer puts the resource version back after a transform, since it goes by it."},

	// The shard's informer.
	{shardNew, "that fails on an event loses only that event", inRing, false,
		"The error ends the watch, which starts again before the same event, for ever."},
	{shardNew, "that fails on the initial list loses only that object", inRing, false,
		"The error fails the whole list. client-go does the same, but only where it cannot stream the list."},
	{shardNew, "is complete as soon as WaitForCacheSync returns", inRing, "",
		"A shard syncs with no partitions, and joins its ring only then."},
	{shardNew, "that are added before the start have synced only when they have handled the initial list", inRing, true,
		"A shard syncs with no partitions, and the objects of those that it gains come as a later initial list."},
	{shardNew, "get nothing that was still queued when they were removed", inRing, true,
		"A removed listener works off its queue."},
	{shardNew, "learn what a watch has missed, and of a deletion by a tombstone", inRing, false,
		"After listing again, the informer tells only of what has changed, and so resyncs nothing."},
	{shardNew, "comes at most once a second", inRing, true,
		"Each listener has its own ticker, with no least period."},
	{shardNew, "ignores the shorter period of a handler that is added to a running informer", inRing, true,
		"Each listener has its own ticker, which does not depend on the informer's."},

	// Handlers and indexes reach a cache only once the ring says which.
	{shardNew, "cannot be added twice", everyRole, succeeds,
		"Indexes are applied at the first List, where a conflict is taken for an index that is there already."},
	{shardNew, "is started by IndexField", everyRole, notCached,
		"Indexes are applied at the first List, so a Get finds no informer."},
	{shardNew, "is started by a GetInformer that comes before the start", everyRole, notCached,
		"Until the ring is known, GetInformer reaches no cache, and only handlers are remembered."},
	{shardNew, "refuse an informer of a kind that is not served", []role{outsideRing}, succeeds,
		"Until the ring is known, GetInformer reaches no cache, and so looks up no kind."},
	{shardNew, "refuse an index of a kind that is not served", []role{outsideRing}, succeeds,
		"Indexes are applied at the first List, so IndexField looks up no kind."},
	{shardNew, "can reach client-go's informer, and so its store", everyRole, false,
		"GetInformer returns a stand-in that has only the methods of controller-runtime's Informer."},
	{shardNew, "says that it has stopped", everyRole, false,
		"The stand-in for an informer stops only with the whole cache."},
}
