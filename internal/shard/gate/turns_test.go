package gate

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

func TestTurns(t *testing.T) {
	for name, c := range map[string]struct {
		// delay is that of the low requests, and waited is how long ago they were added.
		delay, waited time.Duration
		want          string
	}{
		"changes go first for a while":              {0, patience / 2, "a:0 b:0 a:0 b:0 a:0 b:0 a:0 b:0"},
		"then they alternate, and stay low":         {0, patience, "a:0 b:0 x:-100 a:0 y:-100 b:0 z:-100 a:0"},
		"a requeue waits from the end of its delay": {time.Hour, time.Hour + patience/2, "a:0 b:0 a:0 b:0 a:0 b:0 a:0 b:0"},
		"and then has its turn too":                 {time.Hour, time.Hour + patience, "a:0 b:0 x:-100 a:0 y:-100 b:0 z:-100 a:0"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := takingTurns(priorityqueue.New[string](""))
				defer q.ShutDown()
				q.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority), After: c.delay}, "x", "y", "z")
				<-time.After(c.waited)
				q.AddWithOpts(priorityqueue.AddOpts{}, "a", "b")
				var got []string
				for range 8 {
					req, priority, _ := q.GetWithPriority()
					got = append(got, fmt.Sprint(req, ":", priority))
					if priority == 0 {
						q.AddWithOpts(priorityqueue.AddOpts{}, req)
					}
					q.Done(req)
				}
				if strings.Join(got, " ") != c.want {
					t.Errorf("got %v, want %s", got, c.want)
				}
			})
		})
	}
}
