package v1alpha1

const (
	// LabelRing marks a shard's Lease. Its value is the name of the ring.
	LabelRing = "ringshard.dev/ring"

	// LabelAggregateToSharder gives the sharder the rules of a ClusterRole on which it is "true".
	LabelAggregateToSharder = "ringshard.dev/aggregate-to-sharder"

	// AnnotationDrained of a ControllerRing has the names of the shards that get no partitions,
	// with commas between them. `ringshard drain` and `ringshard uncordon` edit it.
	AnnotationDrained = "ringshard.dev/drained"
)

// PartitionLabel returns the key of the label that carries an object's partition in the named ring.
func PartitionLabel(ring string) string {
	return "partition.ringshard.dev/" + ring
}
