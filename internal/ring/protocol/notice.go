package protocol

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const noticeSuffix = ".waiting"

// NewNotice returns the Lease by which a shard that has not joined says why. A sharder that knows
// nothing of notices takes it for a shard that is leaving, and gives it nothing.
func NewNotice(namespace, ring, shard string, table types.UID, why string) Lease {
	shard += noticeSuffix
	return Lease{
		Namespace: namespace, Name: LeaseName(ring, shard), Ring: ring, Shard: shard,
		Report: Report{Table: table, DrainSeconds: 1, Leaving: true, Waiting: OneLine(why, 400)},
	}
}

// Notice returns "shard (why it waits)", or "" if the Lease is a membership.
func (l *Lease) Notice() string {
	if l.Report.Waiting == "" {
		return ""
	}
	return strings.TrimSuffix(l.Shard, noticeSuffix) + " (" + OneLine(l.Report.Waiting, 400) + ")"
}
