package plan

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/shard/insides"
)

// Rest is counted in looks and not by the clock, so that a process which gets no CPU does not seem to be at rest.
const (
	lookPeriod = 10 * time.Millisecond
	// firstLooks show that a program is done, and moreLooks that one is which was not.
	firstLooks, moreLooks = 5, 100
	mostLooks             = 1000
)

// Settle waits until a program has stopped adding parts and sources. Many do that in a goroutine beside the
// manager's start, and each replica would otherwise plan what it happened to have. adding says that it is known to.
func Settle(ctx context.Context, added func() []manager.Runnable, adding bool) {
	size := func() (n int) {
		for _, r := range added() {
			if c, ok := insides.Open(hintOf(r).Runnable); ok {
				sources, _, _ := c.Watches() // The plan reports the error.
				n += sources
			}
			n++
		}
		return n
	}
	last, until := size(), firstLooks
	if adding {
		until = moreLooks
	}
	for look := 0; look < min(until, mostLooks) && ctx.Err() == nil; look++ {
		time.Sleep(lookPeriod)
		if now := size(); now != last {
			last, until = now, look+moreLooks
		}
	}
}
