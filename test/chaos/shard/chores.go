package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ringshard/ringshard/test/chaos/checker"
)

// chores are what a move could cancel, drop or double. A nil *chores does nothing.
type chores struct {
	journal *checker.Journal
	// stopping ends at SIGTERM.
	stopping context.Context
	// failing has, for a deleted object, the time until which its clean-up fails.
	failing sync.Map
}

var errCleanUp = errors.New("the clean-up has failed")

func (c *chores) cancelled(object string) {
	if c != nil && c.stopping.Err() == nil {
		c.journal.Append(checker.Record{Op: checker.OpCancelled, Object: object})
	}
}

// cleanUp fails for some seconds. Nothing in the cluster says that it is still to be done.
func (c *chores) cleanUp(object string) error {
	if c == nil {
		return nil
	}
	if until, _ := c.failing.LoadOrStore(object, time.Now().Add(rand.N(4*time.Second))); time.Now().After(until.(time.Time)) {
		return nil
	}
	c.journal.Append(checker.Record{Op: checker.OpRetry, Object: object})
	return errCleanUp
}

// linger now and then goes on working on the object after the reconcile has returned.
func (c *chores) linger(object string) {
	if c == nil || rand.N(20) > 0 {
		return
	}
	_, end := c.journal.Begin(object)
	go func() {
		defer end()
		select {
		case <-c.stopping.Done():
		case <-time.After(rand.N(8 * time.Second)):
		}
	}()
}
