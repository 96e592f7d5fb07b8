package decide

import (
	"testing"
	"time"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func TestCacheChangeWaitsWhileWorkGoesOn(t *testing.T) {
	f := newFleet(t)
	f.start("old", protocol.Serves{})
	f.pass(time.Second)
	f.setCache(v1alpha1.CacheWhole)
	f.pass(time.Second)
	f.expect("old=12", ReasonCacheChangeWaiting, "can serve Whole: old.")

	f.start("new", protocol.Serves{}).Report.Whole = true
	f.pass(time.Second)
	f.expect("new=12", ReasonBalanced, "get no partitions: old.")

	f.setCache(v1alpha1.CacheShare)
	f.pass(time.Second)
	f.expect("new=12", ReasonCacheChangeWaiting, "until the objects are labelled")
}
