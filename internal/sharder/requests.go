package sharder

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/decide"
)

const requestTimeout = 10 * time.Second

// send carries out one request for the named ring.
func (s *sharder) send(parent context.Context, ring string, req *decide.Request) (res decide.Result) {
	ctx, cancel := context.WithTimeout(parent, requestTimeout)
	defer cancel()
	switch req.Verb {
	case decide.Read:
		res.Err = s.read(ctx, ring, &res)
	case decide.CreateTable:
		table := req.Table.Object()
		res.Err = s.api.Create(ctx, table)
		res.Table = protocol.ParseTable(table)
	case decide.UpdateTable:
		table := req.Table.Object()
		res.Err = s.api.Update(ctx, table)
		res.Table = protocol.ParseTable(table)
	case decide.DeleteTable:
		res.Err = s.api.Delete(ctx, req.Table.Object(), client.Preconditions{UID: &req.Table.UID})
	}
	if res.Outcome = protocol.OutcomeOf(res.Err); res.Outcome == protocol.Failed && parent.Err() == nil {
		log.FromContext(ctx).Error(res.Err, "A request failed and will be tried again", "request", req.Verb.String())
	}
	return res
}

// read keeps the order that decide.Read requires.
func (s *sharder) read(ctx context.Context, name string, res *decide.Result) error {
	table := &v1alpha1.RingAssignment{}
	if err := s.api.Get(ctx, client.ObjectKey{Name: name}, table); err == nil {
		res.Table = protocol.ParseTable(table)
	} else if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the RingAssignment: %w", err)
	}
	ring := &v1alpha1.ControllerRing{}
	if err := s.api.Get(ctx, client.ObjectKey{Name: name}, ring); err == nil {
		res.Ring = ring
	} else if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the ControllerRing: %w", err)
	}
	return nil
}
