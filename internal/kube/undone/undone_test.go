package undone

import (
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestWritesInAnHour(t *testing.T) {
	for _, c := range []struct {
		name     string
		every    time.Duration
		outdated bool
		want     int
	}{
		{name: "undone at once", every: time.Second, want: Limit + 5},
		{name: "undone now and then", every: 5 * time.Minute, want: 12},
		{name: "outdated in between", every: 10 * time.Second, outdated: true, want: 360},
	} {
		clock := clocktesting.NewFakeClock(time.Now())
		writes, made := New(clock), 0
		for range time.Hour / c.every {
			if !writes.GivenUp("a", "1") {
				writes.Made("a", "1")
				made++
			}
			if c.outdated {
				writes.Wanted("a", "")
			}
			clock.Step(c.every)
		}
		if made != c.want || writes.GivenUp("a", "2") || writes.GivenUp("b", "1") {
			t.Errorf("%s: got %d writes, want %d, and no other given up", c.name, made, c.want)
		}
	}
}

func TestAFightOverMoreThanIsTracked(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	writes := New(clock)
	for i := range 2 * maxTracked {
		writes.Made("earlier"+strconv.Itoa(i), "1")
	}
	clock.Step(2 * window)
	for range Limit {
		for i := range 2 * maxTracked {
			writes.Made(strconv.Itoa(i), "1")
		}
	}
	if !writes.GivenUp("7", "1") || writes.last.Len() > maxTracked+1 {
		t.Errorf("with %d entries, the fight went unnoticed or is not bounded", writes.last.Len())
	}
}

func TestBy(t *testing.T) {
	at := func(manager string, second int64) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Time: new(metav1.Unix(second, 0))}
	}
	obj := &metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "old"}, at("self", 9), at("new", 5), at("new", 1)}}
	if got := By(obj, "self").Error(); !strings.HasSuffix(got, `are "new", "old"`) {
		t.Errorf("got %s", got)
	}
}
