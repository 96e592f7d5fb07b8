package sharded

import (
	"context"
	"fmt"
	"path"
	"reflect"
	"strconv"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/internal/kube/buildinfo"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// partOf tells a controller from its namesakes in other programs.
func partOf(name string, reconciler reflect.Type) protocol.Part {
	if reconciler.Kind() == reflect.Pointer {
		reconciler = reconciler.Elem()
	}
	return protocol.PartOf(buildinfo.Program(), reconciler.PkgPath(), reconciler.Name(), name)
}

// gatedChannel is a source.Channel whose requests the gate can tell from those of others.
type gatedChannel[R comparable] struct {
	source.TypedSource[R]
	queue func() priorityqueue.PriorityQueue[R]
}

func (s gatedChannel[R]) Start(ctx context.Context, _ workqueue.TypedRateLimitingInterface[R]) error {
	return s.TypedSource.Start(ctx, s.queue())
}

func (s gatedChannel[R]) String() string { return fmt.Sprint(s.TypedSource) }

func (s *Shard) outcomes() protocol.Outcomes {
	tallies, failures := map[protocol.Part]protocol.Tally{}, map[protocol.Part][]protocol.Failure{}
	for _, c := range s.gated() {
		own := c.gate.Outcomes()
		if tally := (protocol.Tally{Good: own.Succeeded.Len(), Bad: own.Failing.Len()}); tally != (protocol.Tally{}) {
			tallies[c.id] = tally
		}
		for _, f := range own.Failures {
			failures[c.id] = append(failures[c.id], protocol.Failure{
				Controller: c.name, Resource: c.resource.String(), Object: path.Join(f.Object.Namespace, f.Object.Name), Error: f.Error, Partition: f.Partition,
			})
		}
		for i, channel := range own.Channels {
			part, tally := protocol.PartOf(string(c.id), strconv.Itoa(i)), protocol.Tally{}
			if channel.Heard {
				tally.Good = 1
			}
			// Each shard drops most of what all of them hear. Only the leader may be alone in hearing it.
			if !channel.Dropped.Empty() && s.election.Leadership() == protocol.Elected {
				tally.Bad, failures[part] = channel.Dropped.Len(), []protocol.Failure{{Controller: c.name}}
			}
			tallies[part] = tally
		}
	}
	return protocol.NewOutcomes(tallies, failures)
}
