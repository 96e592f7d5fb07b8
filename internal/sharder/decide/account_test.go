package decide

import (
	"strings"
	"testing"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func TestAccount(t *testing.T) {
	table := &protocol.Table{UID: "t", Whole: true, Written: "a=5,b=9", Accounted: partition.Of(0, 3, 7)}
	row := &protocol.Row{Granted: partition.Of(0, 1), Releasing: partition.Of(2, 3, 4), ReleasingSince: 6}
	released := func(l *protocol.Lease) { l.Holder, l.Report.Leaving, l.Report.Held = "", true, partition.Set{} }

	for name, tt := range map[string]struct {
		change    func(*protocol.Lease)
		ended     bool
		written   protocol.Written
		accounted string
	}{
		"a report sets the bits of what it frees": {func(*protocol.Lease) {}, false, "a=8,b=9,c=1", "0,2,7"},
		"a report that frees nothing":             {func(l *protocol.Lease) { l.Report.Held = row.Held() }, false, "a=5,b=9", "0,3,7"},
		"a report from before the revocation":     {func(l *protocol.Lease) { l.Report.Generation = 5 }, false, "a=5,b=9", "0,3,7"},
		"a release":                               {released, true, "a=8,b=9,c=1", "1-2,4,7"},
		"a release on another table":              {func(l *protocol.Lease) { released(l); l.Report.Table = "u" }, true, "a=5,b=9", "7"},
		"a holder cleared by hand":                {func(l *protocol.Lease) { l.Holder = "" }, true, "a=5,b=9", "7"},
		"an eviction":                             {func(l *protocol.Lease) { released(l); l.Evicted = protocol.EvictionExpired }, true, "a=5,b=9", "7"},
		"a lost Lease":                            {func(l *protocol.Lease) { released(l); l.Holder = "p" }, true, "a=5,b=9", "7"},
		"a garbled last report":                   {func(l *protocol.Lease) { l.Holder, l.Report = "", protocol.Report{} }, true, "a=5,b=9", "7"},
		"too much to store": {func(l *protocol.Lease) {
			l.Report.Written = protocol.Written(strings.Repeat("x", protocol.MaxWritten-2) + "=1")
		}, false, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			lease := &protocol.Lease{Version: "1", Holder: "p", Report: protocol.Report{
				Table: "t", Generation: 6, Held: partition.Of(0, 1, 4), Written: "a=8,b=2,c=1", Accounted: partition.Of(1, 2, 4, 9),
			}}
			tt.change(lease)
			written, accounted := account(table, []release{releaseOf(table, row, lease, tt.ended)})
			if written != tt.written || accounted.String() != tt.accounted {
				t.Errorf("got %.80q for [%s], want %q for [%s]", written, accounted, tt.written, tt.accounted)
			}
		})
	}
}
