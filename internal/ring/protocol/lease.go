// Package protocol holds the stored formats of the hand-over, which shards, the sharder and the CLI
// must agree on: a shard's Lease, the report on it, and the table. docs/protocol.md specifies them.
package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// The annotations of a shard's Lease.
const (
	// AnnotationShard is the shard's name.
	AnnotationShard = "ringshard.dev/shard"
	// AnnotationReport is the shard's Report.
	AnnotationReport = "ringshard.dev/report"
	// AnnotationSuccessor is set by a process of the same name that waits for the Lease to go.
	AnnotationSuccessor = "ringshard.dev/successor"
	// AnnotationEvicted is the Eviction by which the sharder ended the membership.
	AnnotationEvicted = "ringshard.dev/evicted"
)

// Eviction is why the sharder ended a membership.
type Eviction string

const (
	// EvictionExpired is for a Lease that was not renewed. Its holder has fenced itself by then.
	EvictionExpired Eviction = "Expired"
	// EvictionUnresponsive is for a Lease that was renewed without the report that was due. Its
	// holder may work on until its fence runs out.
	EvictionUnresponsive Eviction = "Unresponsive"
	// EvictionTerminated is for a Lease whose holder's container has terminated.
	EvictionTerminated Eviction = "Terminated"
)

// The bounds of a shard's timing.
const (
	MaxLeaseDuration = 2 * time.Minute
	MaxDrainTimeout  = time.Hour
)

// RenewAfter returns the time between two renewals of a Lease of duration d.
func RenewAfter(d time.Duration) time.Duration { return d / 5 }

// FenceAfter returns how long a shard may work after it sent its last good renewal.
func FenceAfter(d time.Duration) time.Duration { return d * 2 / 3 }

// DoubtWait returns how long a write of unknown outcome keeps its partition held. It is the margin
// that a write on the wire has between the fence and an eviction.
func DoubtWait(d time.Duration) time.Duration { return d - FenceAfter(d) }

// LeaseName returns the name of a shard's Lease. The readable part is ambiguous, since both names
// may hold '-' and it may be cut short. The hash is not.
func LeaseName(ring, shard string) string {
	sum := sha256.Sum256([]byte(ring + "/" + shard))
	suffix := "-" + hex.EncodeToString(sum[:8])
	readable := ring + "-" + shard
	readable = readable[:min(len(readable), validation.DNS1123SubdomainMaxLength-len(suffix))]
	return strings.TrimRight(readable, ".-") + suffix
}

// Newer reports whether resourceVersion a is later than b, which is empty if there was none yet.
// Both must be of the same resource.
func Newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return a != b && a != ""
	}
	return order > 0
}

// Lease is what a Lease says about a membership.
type Lease struct {
	Namespace, Name string
	// UID identifies the membership. Version is the resourceVersion.
	UID     types.UID
	Version string

	Ring, Shard string
	// Embedded says that the ring is. A sharder does not see such a Lease.
	Embedded bool
	// Holder identifies the process. It is empty once the membership has ended.
	Holder   string
	Duration time.Duration
	// Renewal is renewTime in microseconds. Each renewal raises it. It is never compared with a clock.
	Renewal int64
	Report  Report

	Successor bool
	Evicted   Eviction

	// Problem says why the Lease does not follow the protocol. If it is set, Report is zero.
	Problem string
}

// Ended reports whether the membership was released or evicted.
func (l *Lease) Ended() bool { return l.Holder == "" }

// ParseLease reads a Lease. It never fails, since a garbled Lease may still stand for a shard that
// is at work: what is wrong is in Problem.
func ParseLease(obj *coordinationv1.Lease) Lease {
	l := Lease{
		Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID, Version: obj.ResourceVersion,
		Ring:      obj.Labels[v1alpha1.LabelRing],
		Shard:     obj.Annotations[AnnotationShard],
		Successor: obj.Annotations[AnnotationSuccessor] != "",
		Evicted:   Eviction(obj.Annotations[AnnotationEvicted]),
	}
	if l.Ring == "" && obj.Labels[LabelEmbedded] != "" {
		l.Ring, l.Embedded = obj.Labels[LabelEmbedded], true
	}
	if holder := obj.Spec.HolderIdentity; holder != nil {
		l.Holder = *holder
	}
	if renewed := obj.Spec.RenewTime; renewed != nil {
		l.Renewal = renewed.UnixMicro()
	}
	if seconds := obj.Spec.LeaseDurationSeconds; seconds != nil {
		l.Duration = time.Duration(*seconds) * time.Second
	}
	switch {
	case l.Duration <= 0 || l.Duration > MaxLeaseDuration:
		l.Duration = MaxLeaseDuration
		l.Problem = "leaseDurationSeconds is not from 1 to 120"
	case l.Name != LeaseName(l.Ring, l.Shard) || len(validation.IsDNS1123Subdomain(l.Shard)) > 0:
		l.Problem = fmt.Sprintf("its name does not follow from its label %s and its annotation %s", v1alpha1.LabelRing, AnnotationShard)
	default:
		var err error
		if l.Report, err = ParseReport(obj.Annotations[AnnotationReport]); err != nil {
			l.Problem = fmt.Sprintf("annotation %s: %.120v", AnnotationReport, err)
		}
	}
	return l
}

// Label makes obj a Lease of the ring, and not of its namesake in the other store.
func (l *Lease) Label(obj *coordinationv1.Lease) {
	own, other := v1alpha1.LabelRing, LabelEmbedded
	if l.Embedded {
		own, other = other, own
	}
	metav1.SetMetaDataLabel(&obj.ObjectMeta, own, l.Ring)
	delete(obj.Labels, other)
}

// WriteTo sets on obj all that the holder of a Lease writes, and leaves the rest.
func (l *Lease) WriteTo(obj *coordinationv1.Lease) {
	obj.Namespace, obj.Name, obj.UID, obj.ResourceVersion = l.Namespace, l.Name, l.UID, l.Version
	l.Label(obj)
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, AnnotationShard, l.Shard)
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, AnnotationReport, l.Report.String())
	obj.Spec.HolderIdentity = nil
	if !l.Ended() {
		obj.Spec.HolderIdentity = new(l.Holder)
	}
	obj.Spec.LeaseDurationSeconds = new(int32(l.Duration / time.Second))
	obj.Spec.RenewTime = new(metav1.NewMicroTime(time.UnixMicro(l.Renewal)))
}
