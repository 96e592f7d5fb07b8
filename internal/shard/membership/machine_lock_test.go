package membership

import (
	"testing"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

func TestAShardLeavesForTheLockOnlyWhileTheAPIServerAnswers(t *testing.T) {
	b := newBench()
	b.opts.Locked = true
	b.SeeLock(b.now, b.now.Add(10*time.Second))
	b.pass(0)
	b.give(partition.First(8))

	b.offline = true
	b.pass(time.Minute)
	b.offline = false
	b.pass(10 * time.Second)
	if b.stored.Ended() || b.Writable(b.now) {
		t.Fatal("after an outage it must stay, and wait for the lock")
	}
	b.pass(15 * time.Second)
	if !b.stored.Ended() {
		t.Fatal("it must leave when the lock does not come back")
	}
}
