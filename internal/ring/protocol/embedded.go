package protocol

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

const (
	// LabelEmbedded names the ring on the Lease of an embedded shard, and LabelTable on the Lease that has the table.
	LabelEmbedded, LabelTable = "ringshard.dev/embedded", "ringshard.dev/table"
	// TableSuffix makes the name of that Lease from the ring's.
	TableSuffix = ".ringshard-table"
	// MaxEmbedded is the most shards of an embedded ring. Each hears every renewal, so the cost grows with the square.
	MaxEmbedded = 64

	annotationState, annotationChecksum = "ringshard.dev/state", "ringshard.dev/checksum"
)

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// RingName returns id if it can name a ring, and otherwise a name that no other id is likely to get.
func RingName(id string) string {
	if id = strings.ToLower(strings.TrimSpace(id)); len(id) <= validation.LabelValueMaxLength && len(validation.IsDNS1123Subdomain(id)) == 0 {
		return id
	}
	return strings.TrimLeft(fmt.Sprintf("%.54s-%.4x", notInNames.ReplaceAllString(id, "-"), sha256.Sum256([]byte(id))), "-")
}

// EmbeddedRing returns what stands for the ControllerRing, with the CRD's defaults. Unlike that, it has a namespace.
// It is never deleted, so its UID is the same for every plan.
func EmbeddedRing(namespace, name string, resources []v1alpha1.RingResource) *v1alpha1.ControllerRing {
	ring := &v1alpha1.ControllerRing{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + "/" + name), ResourceVersion: "1", Generation: 1},
		Spec: v1alpha1.ControllerRingSpec{
			LeaseNamespace: namespace, Resources: resources, Cache: v1alpha1.CacheWhole, PartitionBy: v1alpha1.PartitionByObject,
			Partitions: partition.Max, BalanceBy: v1alpha1.BalanceByLoad, RebalanceDelay: &metav1.Duration{Duration: 5 * time.Second},
		},
	}
	meta.SetStatusCondition(&ring.Status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: 1, Reason: ReasonNoLabelsNeeded, Message: "The ring is embedded, and needs no labels.",
	})
	return ring
}

// IsEmbedded reports whether the ring is from EmbeddedRing.
func IsEmbedded(ring *v1alpha1.ControllerRing) bool { return ring.Namespace != "" }

// ShardLabel returns the label that the Leases of the ring's shards have.
func ShardLabel(ring *v1alpha1.ControllerRing) map[string]string {
	if IsEmbedded(ring) {
		return map[string]string{LabelEmbedded: ring.Name}
	}
	return map[string]string{v1alpha1.LabelRing: ring.Name}
}

// state is what the Lease has of both objects. Spec is for the CLI: a shard goes by its own.
type state struct {
	Spec       v1alpha1.ControllerRingSpec   `json:"spec"`
	Status     v1alpha1.ControllerRingStatus `json:"status"`
	Generation int64                         `json:"generation"`
	Table      v1alpha1.RingAssignmentSpec   `json:"table"`
}

// checksum stands in for the CRDs' validation.
func checksum(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// ParseTableLease reads an embedded ring. It never fails: what is wrong is in the table's Problem.
func ParseTableLease(obj *coordinationv1.Lease) (*v1alpha1.ControllerRing, *Table) {
	ring := EmbeddedRing(obj.Namespace, strings.TrimSuffix(obj.Name, TableSuffix), nil)
	ring.ResourceVersion, ring.Annotations = obj.ResourceVersion, map[string]string{}
	if drained := obj.Annotations[v1alpha1.AnnotationDrained]; drained != "" {
		ring.Annotations[v1alpha1.AnnotationDrained] = drained
	}
	var s state
	if text := obj.Annotations[annotationState]; checksum(text) != obj.Annotations[annotationChecksum] || json.Unmarshal([]byte(text), &s) != nil {
		// The condition also tells the next table that there was one before it.
		const problem = "annotation " + annotationState + " does not match its checksum"
		meta.SetStatusCondition(&ring.Status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionBalanced, Status: metav1.ConditionFalse, ObservedGeneration: 1, Reason: "Settling", Message: "The table is replaced, since " + problem + ".",
		})
		return ring, &Table{Ring: ring.Name, UID: obj.UID, Version: obj.ResourceVersion, Problem: problem}
	}
	ring.Spec, ring.Status = s.Spec, s.Status
	return ring, ParseTable(&v1alpha1.RingAssignment{
		ObjectMeta: metav1.ObjectMeta{Name: ring.Name, UID: obj.UID, ResourceVersion: obj.ResourceVersion, Generation: s.Generation}, Spec: s.Table,
	})
}

// WriteTableLease sets on obj all that a planner writes, and leaves the rest. The Lease has no holder.
func WriteTableLease(obj *coordinationv1.Lease, ring *v1alpha1.ControllerRing, table *Table) {
	text, _ := json.Marshal(state{ring.Spec, ring.Status, table.Generation, table.Object().Spec}) // These types cannot fail.
	obj.Namespace, obj.Name, obj.UID, obj.ResourceVersion = ring.Namespace, ring.Name+TableSuffix, table.UID, table.Version
	metav1.SetMetaDataLabel(&obj.ObjectMeta, LabelTable, ring.Name)
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationState, string(text))
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationChecksum, checksum(string(text)))
	if drained := ring.Annotations[v1alpha1.AnnotationDrained]; drained != "" {
		obj.Annotations[v1alpha1.AnnotationDrained] = drained
	}
}
