package protocol

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestOutcomesStaySmall(t *testing.T) {
	tallies, failures := map[Part]Tally{}, map[Part][]Failure{}
	for i := range 200 {
		tallies[PartOf(fmt.Sprint(i))] = Tally{Good: 341}
	}
	if o := NewOutcomes(tallies, nil); len(o.Counts) > 2200 || o.Errors != "" || !maps.Equal(o.Tallies(), tallies) {
		t.Errorf("200 healthy controllers report %+v", o)
	}

	loud, quiet := PartOf("0"), PartOf("1")
	tallies[loud], tallies[quiet] = Tally{Bad: 1000}, Tally{Good: 2, Bad: 1}
	for p := range 1000 {
		failures[loud] = append(failures[loud], Failure{Resource: "secrets", Partition: p, Error: "while\t\x1b\n" + strings.Repeat("é", 5000) + " the cause"})
	}
	failures[quiet] = []Failure{{Controller: "c", Resource: "pods", Object: "n/x", Error: "no", Partition: 1023}}
	o := NewOutcomes(tallies, failures)
	read := o.Failures()
	if len(o.Errors) > 8000 || len(read) != 32 || o.Unlisted.String() != "31-999" || !maps.Equal(o.Tallies(), tallies) {
		t.Fatalf("got %d bytes, %d failures, unlisted %s", len(o.Errors), len(read), o.Unlisted)
	}
	if !strings.HasPrefix(read[0].Error, "while é") || !strings.HasSuffix(read[0].Error, "é the cause") ||
		read[1] != (Failure{Part: quiet, Controller: "c", Resource: "pods", Object: "n/x", Error: "no"}) {
		t.Errorf("got %+v", read[:2])
	}
}

func TestGarbledOutcomesAreLeftOut(t *testing.T) {
	o := Outcomes{Counts: ",a,b:,c:-1,d:1:x,e:99999999999,f:1:2", Errors: "\nx\ty"}
	if got := o.Tallies(); !maps.Equal(got, map[Part]Tally{"f": {1, 2}}) || o.Failures() != nil {
		t.Errorf("got %v and %v", got, o.Failures())
	}
}
