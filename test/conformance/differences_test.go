package conformance_test

var (
	shardNew   = []string{"shard-new"}
	newManager = []string{"share", "whole"}
	labelled   = []string{"shard-new", "share"}
	anyShard   = []string{"shard-new", "share", "whole"}
)

// differences are all the ways in which a subject is known not to conform. Each is asserted, so one
// that is fixed fails its spec until its entry is removed.
var differences = []difference{
	// The client.
	{shardNew, "waits for its own write with Cache.EnableReadYourWritesConsistency", everyRole, succeeds,
		"Writes go through a client of the shard's own, which no read waits for."},
	{newManager, "waits for its own write with Cache.EnableReadYourWritesConsistency", everyRole, refused,
		"A shard's cache never sees a write to another shard's object."},
	{labelled, "reads typed objects from the cache, even one that is not there yet", inRing, "b=2",
		"A Get that misses asks the API server, since the object may be another shard's."},
	{shardNew, "hides an object from Get", inRing, "hidden=out",
		"A Get that misses asks the API server, and does not apply the cache's selectors to the answer."},

	// The cache's options.
	{anyShard, "is made by the cache's NewInformer", []role{mainResource}, false,
		"The shard's cache brings its own informers, and refuses the option."},

	// What objects look like.
	{shardNew, "shows only the labels that the object was given", inRing, true,
		"The partition label is not hidden."},
	{shardNew, "can drop every label", inRing, true,
		"The informer puts the partition label back after a transform, since an update must keep it."},
	{anyShard, "can drop the resource version", inRing, false,
		"The informer puts the resource version back after a transform, since it goes by it."},

	// The shard's informer.
	{shardNew, "is complete as soon as WaitForCacheSync returns", inRing, "",
		"A shard syncs with no partitions, and joins its ring only then."},
	{shardNew, "that are added before the start have synced only when they have handled the initial list", inRing, true,
		"A shard syncs with no partitions, and the objects of those that it gains come as a later initial list."},
	{labelled, "of Watches hear of each change once", inRing, 2,
		"They hear of the shard's own objects from both caches, so that no reconcile ends on a stale copy."},
	{anyShard, "get nothing that was still queued when they were removed", inRing, true,
		"A removed listener works off its queue."},
	{anyShard, "learn what a watch has missed, and of a deletion by a tombstone", inRing, false,
		"After listing again, the informer tells only of what has changed, and so resyncs nothing."},
	{anyShard, "comes at most once a second", inRing, true,
		"Each listener has its own ticker, with no least period."},
	{anyShard, "ignores the shorter period of a handler that is added to a running informer", inRing, true,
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
	{anyShard, "can reach client-go's informer, and so its store", everyRole, false,
		"In a sharded context, GetInformer returns a stand-in that has only the methods of controller-runtime's Informer."},
	{anyShard, "says that it has stopped", everyRole, false,
		"The stand-in for an informer stops only with the whole cache."},
}
