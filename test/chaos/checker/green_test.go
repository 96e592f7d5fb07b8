package checker

import (
	"slices"
	"testing"
	"time"
)

func TestCheckGreen(t *testing.T) {
	looks := func(op Op, from, to time.Duration) (all []Record) {
		for at := from; at <= to; at++ {
			all = append(all, signal(at, op))
		}
		return all
	}
	green := looks(OpGreen, 0, 30)
	change := outside(write(1, 2, User, parent, 5))
	for name, tt := range map[string]struct {
		looks, story []Record
		reported     bool
	}{
		"read in time":               {green, []Record{change, read(11, "a", parent, 5)}, false},
		"read too late":              {green, []Record{change, read(14, "a", parent, 5)}, true},
		"never read":                 {green, []Record{change}, true},
		"an older version is read":   {green, []Record{change, read(3, "a", parent, 4)}, true},
		"a later version is read":    {green, []Record{change, read(3, "a", parent, 6)}, false},
		"read before it is answered": {green, []Record{change, read(1, "a", parent, 5)}, false},
		"deleted meanwhile":          {green, []Record{change, outside(at(3, User, OpDeleting, parent))}, false},
		"a child":                    {green, []Record{outside(write(1, 2, User, child, 5))}, false},
		"it is said":                 {slices.Concat(looks(OpGreen, 0, 9), looks(OpRed, 10, 30)), []Record{change}, false},
		"it is said only briefly":    {slices.Concat(looks(OpGreen, 0, 9), looks(OpRed, 10, 11), looks(OpGreen, 12, 20)), []Record{change}, true},
		"nobody looks":               {slices.Concat(looks(OpGreen, 0, 3), looks(OpGreen, 28, 30)), []Record{change}, false},
	} {
		if got, _ := CheckGreen(slices.Concat(tt.looks, tt.story, []Record{begin(0, "a")}), 10*time.Second); (len(got) > 0) != tt.reported {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
