package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// ShardAssignment is one membership's row in the table.
type ShardAssignment struct {
	// name is the shard's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +required
	Name string `json:"name"`

	// leaseUID identifies the membership. A shard obeys only the row with its own Lease's UID.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +required
	LeaseUID types.UID `json:"leaseUID"`

	// leaseDurationSeconds is how long the row's partitions must wait if the Lease goes missing.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=120
	// +required
	LeaseDurationSeconds int32 `json:"leaseDurationSeconds"`

	// pool is the selector of the shard's pool. The rows of each pool, and those of none, divide all partitions among themselves.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Pool string `json:"pool,omitempty"`

	// granted are the partitions that the shard may work on, such as "0-340,700".
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$`
	// +optional
	Granted string `json:"granted,omitempty"`

	// releasing are the partitions that were revoked, and that the shard has not yet reported free.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$`
	// +optional
	Releasing string `json:"releasing,omitempty"`

	// offered are those of releasing that the shard may decline to give up. The ones that it reports as
	// pinned are granted to it again.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$`
	// +optional
	Offered string `json:"offered,omitempty"`

	// releasingSince is the generation of the table that made the latest revocation. A report on
	// an older generation frees nothing.
	// +kubebuilder:validation:Minimum=0
	// +optional
	ReleasingSince int64 `json:"releasingSince,omitempty"`

	// share is how many partitions the last balancing by load left the shard. The rows that have one
	// divide their partitions in that proportion. Unset means a share by weight.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1024
	// +optional
	Share int32 `json:"share,omitempty"`

	// incoming are the partitions that move to the shard for their load, and are not granted to it yet.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$`
	// +optional
	Incoming string `json:"incoming,omitempty"`
}

// NamespaceAssignment gives some namespaces to the shards of one pool.
type NamespaceAssignment struct {
	// names are the namespaces, with commas.
	// +kubebuilder:validation:MaxLength=64000
	// +required
	Names string `json:"names"`

	// pool is the selector of the pool. Unset means the shards that are in none.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Pool string `json:"pool,omitempty"`

	// releasingSince is the generation of the table that asked those shards to give them up, if one has.
	// +kubebuilder:validation:Minimum=0
	// +optional
	ReleasingSince int64 `json:"releasingSince,omitempty"`
}

// An object can have another partition in each mode, so the rule on cache keeps two shards from working on it.

// RingAssignmentSpec is the table of a ring. It repeats the ring's layout, so that a shard never
// pairs one ring's table with another's partition count.
// +kubebuilder:validation:XValidation:rule="(has(self.cache) && self.cache == 'Whole') == (has(oldSelf.cache) && oldSelf.cache == 'Whole') || !has(self.shards) || !has(oldSelf.shards) || self.shards.all(s, !has(s.granted) && !has(s.releasing)) || oldSelf.shards.all(s, !has(s.granted) && !has(s.releasing))",fieldPath=".cache",message="cannot change while a shard has partitions"
type RingAssignmentSpec struct {
	// ringUID is the UID of the ControllerRing that this table belongs to.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	// +required
	RingUID types.UID `json:"ringUID"`

	// partitions is the ring's number of partitions.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	// +required
	Partitions int32 `json:"partitions"`

	// partitionBy is the ring's unit of partitioning.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	// +required
	PartitionBy PartitionBy `json:"partitionBy"`

	// leaseNamespace is where the Leases of the rows are.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	LeaseNamespace string `json:"leaseNamespace,omitempty"`

	// settling is true from the table's creation until no shard can still be working under an
	// earlier table. Until then the table grants nothing.
	// +optional
	Settling bool `json:"settling,omitempty"`

	// cache is the mode that the shards work in. It follows the ring's, and changes only while no
	// row has a partition.
	// +kubebuilder:default=Share
	// +optional
	Cache Cache `json:"cache,omitempty"`

	// written has, for each resource, a resource version that the next owner of a partition must have
	// seen before it works, such as "configmaps=812,deployments.apps=790".
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Written string `json:"written,omitempty"`

	// accounted are the partitions whose earlier owners wrote nothing later than written says.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$`
	// +optional
	Accounted string `json:"accounted,omitempty"`

	// shards has one row for each membership.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2048
	// +optional
	Shards []ShardAssignment `json:"shards,omitempty"`

	// namespaces are those that are in a pool or on their way to one. All others belong to the shards that are in no pool.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Namespaces []NamespaceAssignment `json:"namespaces,omitempty"`

	// namespacesSince is the generation of the table in which a namespace last changed pools.
	// +kubebuilder:validation:Minimum=0
	// +optional
	NamespacesSince int64 `json:"namespacesSince,omitempty"`

	// namespacesUnaccounted is the last generation in which one did so and written may not cover what its old pool wrote.
	// +kubebuilder:validation:Minimum=0
	// +optional
	NamespacesUnaccounted int64 `json:"namespacesUnaccounted,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=ringshard
// +kubebuilder:printcolumn:name="Partitions",type=integer,JSONPath=`.spec.partitions`
// +kubebuilder:printcolumn:name="Cache",type=string,JSONPath=`.spec.cache`
// +kubebuilder:printcolumn:name="Generation",type=integer,JSONPath=`.metadata.generation`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// RingAssignment says which shard holds which partitions of the ControllerRing of the same name.
// Only the sharder writes it.
type RingAssignment struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec is the table.
	// +required
	Spec RingAssignmentSpec `json:"spec"`
}

// +kubebuilder:object:root=true

// RingAssignmentList is a list of RingAssignments.
type RingAssignmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []RingAssignment `json:"items"`
}

func init() {
	SchemeBuilder.Register(func(s *runtime.Scheme) error {
		s.AddKnownTypes(SchemeGroupVersion, &RingAssignment{}, &RingAssignmentList{})
		return nil
	})
}
