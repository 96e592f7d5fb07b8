package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Condition types of a ControllerRing.
const (
	// ConditionReady is true when the ring's resources and leaseNamespace exist and, unless its cache is
	// Whole, its webhook is in place and its objects are labelled.
	ConditionReady = "Ready"
	// ConditionBalanced is true when every partition is held by its intended shard.
	ConditionBalanced = "Balanced"
	// ConditionServing is true when every partition is open, on a shard that has a controller for every
	// main resource and keeps up with its work.
	ConditionServing = "Serving"
)

// PartitionBy names what decides an object's partition.
// +kubebuilder:validation:Enum=Object;Namespace
type PartitionBy string

const (
	// PartitionByObject spreads main objects one by one. Controlled objects follow their root owner.
	PartitionByObject PartitionBy = "Object"
	// PartitionByNamespace keeps a Namespace and all of the ring's objects in it together.
	PartitionByNamespace PartitionBy = "Namespace"
)

// Cache names what each shard keeps in memory.
// +kubebuilder:validation:Enum=Share;Whole
type Cache string

const (
	// CacheShare divides the memory too. Objects get a label, by which each shard watches its own.
	CacheShare Cache = "Share"
	// CacheWhole divides only the work. Every shard caches everything, and no object is labelled.
	CacheWhole Cache = "Whole"
)

// BalanceBy names what the sharder evens out.
// +kubebuilder:validation:Enum=Load;Count
type BalanceBy string

const (
	// BalanceByLoad starts from the shares of BalanceByCount, and moves partitions away from a busy shard.
	BalanceByLoad BalanceBy = "Load"
	// BalanceByCount gives each shard a number of partitions in proportion to its weight.
	BalanceByCount BalanceBy = "Count"
)

// AllResources stands for every resource of an API group. Only a main resource can have it.
const AllResources = "*"

// The group has two rules with patterns of at most 12 characters: for 32,000 controlled resources, a longer
// one is over CEL's cost budget.

// GroupResource names a resource as an RBAC rule does.
type GroupResource struct {
	// group is the API group with no version, such as "apps". The core group is empty.
	// +kubebuilder:default=""
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="!self.matches('[^-.a-z0-9]')",message="must be a lower-case API group with no version or spaces, such as apps, or empty for the core group"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^[-.]|[-.]$')",message="must begin and end with a letter or digit, as apps does"
	// +optional
	Group string `json:"group"`

	// resource is the lower-case plural name, such as "deployments". As a main resource, "*" stands for
	// every resource of the group that has no entry of its own, now or later.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^([*]|[a-z]([-a-z0-9]*[a-z0-9])?)$')",message="must be a lower-case plural name with no group, subresource or spaces, such as deployments"
	// +required
	Resource string `json:"resource"`
}

// The selector rules below walk a fixed list of indexes because metav1.LabelSelector declares no
// bound on matchExpressions, and the API server refuses a rule whose cost it cannot bound.

// RingResource is a main resource: one that the ring's controllers reconcile.
// +kubebuilder:validation:XValidation:rule="self.resource != '*' || size(self.group) > 0",fieldPath=".resource",message="cannot be * in the core group: name the group, or list the resources"
type RingResource struct {
	GroupResource `json:",inline"`

	// objectSelector limits the ring to the main objects whose labels match. Unset selects all.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || size(self.matchExpressions) <= 16",message="at most 16 matchExpressions are allowed"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15].all(i, i >= size(self.matchExpressions) || self.matchExpressions[i].operator in (has(self.matchExpressions[i].values) && size(self.matchExpressions[i].values) > 0 ? ['In','NotIn'] : ['Exists','DoesNotExist']))",message="each operator must be In or NotIn with values, or Exists or DoesNotExist without"
	// +optional
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`

	// controlledResources are the resources whose objects follow their root owner into its
	// partition, through up to 8 controller references.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:XValidation:rule="self.resource != '*'",fieldPath=".resource",message="cannot be * for a controlled resource: list them by name"
	// +optional
	ControlledResources []GroupResource `json:"controlledResources,omitempty"`
}

// ControllerRingSpec says which objects a ring spreads over its shards, and how.
type ControllerRingSpec struct {
	// leaseNamespace is where the shards keep their Leases. Only Leases here can join the ring.
	// It cannot be changed.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="must be the name of a namespace: lower-case letters, digits and '-'"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; delete the ring and create it again"
	// +required
	LeaseNamespace string `json:"leaseNamespace"`

	// resources are the main resources: what the ring's controllers reconcile.
	// +listType=map
	// +listMapKey=group
	// +listMapKey=resource
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +required
	Resources []RingResource `json:"resources"`

	// cache is what each shard keeps in memory. With Whole it caches everything, and only the work is
	// divided: no object is labelled, and the sharder needs no rights on the resources. With Share it caches
	// its own objects, which the sharder labels. Unset means Whole for a new ring, and leaves any other
	// in the mode that it has. It can be changed on a live ring, whose shards then restart.
	// +optional
	Cache Cache `json:"cache,omitempty"`

	// namespaceSelector limits the ring to the objects in matching namespaces, and to matching
	// Namespaces. Other cluster-scoped kinds are not tested. Unset selects every namespace.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || size(self.matchExpressions) <= 16",message="at most 16 matchExpressions are allowed"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15].all(i, i >= size(self.matchExpressions) || self.matchExpressions[i].operator in (has(self.matchExpressions[i].values) && size(self.matchExpressions[i].values) > 0 ? ['In','NotIn'] : ['Exists','DoesNotExist']))",message="each operator must be In or NotIn with values, or Exists or DoesNotExist without"
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// partitionBy is the unit that stays together: Object, or Namespace. It cannot be changed.
	// +kubebuilder:default=Object
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; delete the ring and create it again"
	// +optional
	PartitionBy PartitionBy `json:"partitionBy,omitempty"`

	// partitions is the number of partitions, and so the most shards that can have work. At the
	// maximum, a shard's label selector still fits an 8 KB URL. It cannot be changed.
	// +kubebuilder:default=1024
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; delete the ring and create it again"
	// +optional
	Partitions int32 `json:"partitions,omitempty"`

	// maxPartitionsPerShard keeps a lone survivor from being handed a cache that it cannot hold.
	// Partitions beyond it stay unowned, and the Balanced condition says so. Unset means no limit.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	// +optional
	MaxPartitionsPerShard *int32 `json:"maxPartitionsPerShard,omitempty"`

	// balanceBy is what the shards should have equal amounts of, for equal weights. With Load, partitions
	// move away from a shard that stays busier than the others. With Count, only their number matters.
	// +kubebuilder:default=Load
	// +optional
	BalanceBy BalanceBy `json:"balanceBy,omitempty"`

	// rebalanceDelay is how long a new shard waits before it takes partitions from live shards.
	// Partitions that nobody holds go to it at once. The wait begins anew when a shard leaves in steps.
	// +kubebuilder:default="5s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <= duration('1h')",message="must be a duration from 0s to 1h with its unit, such as 5s"
	// +optional
	RebalanceDelay *metav1.Duration `json:"rebalanceDelay,omitempty"`

	// maxWait is how long a change may wait for its reconcile to start before the Serving condition
	// turns false. It changes nothing in how the shards work. Unset means 1m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h with its unit, such as 5m"
	// +optional
	MaxWait *metav1.Duration `json:"maxWait,omitempty"`
}

// ControllerRingStatus is what the sharder last saw of a ring.
type ControllerRingStatus struct {
	// observedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// cache is the mode that the shards work in. It is behind spec.cache during a change.
	// +optional
	Cache Cache `json:"cache,omitempty"`

	// shards is the number of shards that the sharder knows of, alive or not, and joined or waiting to.
	// +optional
	Shards int32 `json:"shards"`

	// availableShards is the number of shards that are alive and can be given partitions.
	// +optional
	AvailableShards int32 `json:"availableShards"`

	// lastHeartbeatTime is written every 30 seconds while a sharder runs. If it is older, so are the conditions.
	// +optional
	LastHeartbeatTime *metav1.Time `json:"lastHeartbeatTime,omitempty"`

	// labelledResources are the resources whose objects may carry the ring's label. One that is taken
	// out of the spec stays here until its objects have lost the label.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8192
	// +kubebuilder:validation:items:MaxLength=317
	// +optional
	LabelledResources []string `json:"labelledResources,omitempty"`

	// conditions are Ready (the resources exist, and any webhook and labels are in place), Balanced
	// (every partition is held by its intended shard) and Serving (those shards reconcile every main resource, and keep up).
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=ring;rings,categories=ringshard
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name must be at most 63 characters, because it becomes part of a label key"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Balanced",type=string,JSONPath=`.status.conditions[?(@.type=="Balanced")].status`
// +kubebuilder:printcolumn:name="Serving",type=string,JSONPath=`.status.conditions[?(@.type=="Serving")].status`
// +kubebuilder:printcolumn:name="Available",type=integer,JSONPath=`.status.availableShards`
// +kubebuilder:printcolumn:name="Shards",type=integer,JSONPath=`.status.shards`
// +kubebuilder:printcolumn:name="Partitions",type=integer,JSONPath=`.spec.partitions`
// +kubebuilder:printcolumn:name="Cache",type=string,priority=1,JSONPath=`.status.cache`
// +kubebuilder:printcolumn:name="Heartbeat",type=date,JSONPath=`.status.lastHeartbeatTime`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.status=="False")].message`

// ControllerRing spreads the objects of some resources over the replicas (shards) of a controller.
type ControllerRing struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata. The name is at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec says which objects the ring spreads, and how.
	// +required
	Spec ControllerRingSpec `json:"spec"`

	// status is what the sharder last saw of the ring.
	// +optional
	Status ControllerRingStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// ControllerRingList is a list of ControllerRings.
type ControllerRingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []ControllerRing `json:"items"`
}

func init() {
	SchemeBuilder.Register(func(s *runtime.Scheme) error {
		s.AddKnownTypes(SchemeGroupVersion, &ControllerRing{}, &ControllerRingList{})
		return nil
	})
}
