package protocol

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
)

// The golden values are stored in clusters, and written by shards of other versions and languages.
const (
	goldenName   = "checksum-checksum-0-07d79dc16d6cd4fd"
	goldenReport = `{"table":"t","generation":7,"held":"0-2,700","drainSeconds":10,"leaving":true}`
	goldenTable  = `{"ringUID":"r","partitions":8,"partitionBy":"Object","leaseNamespace":"ns","shards":[` +
		`{"name":"a","leaseUID":"1","leaseDurationSeconds":15,"granted":"0-3","releasing":"4","releasingSince":7},` +
		`{"name":"b","leaseUID":"2","leaseDurationSeconds":15,"granted":"5-6"}]}`
)

func TestLeaseName(t *testing.T) {
	if got := LeaseName("checksum", "checksum-0"); got != goldenName {
		t.Errorf("got %s", got)
	}
	long := strings.Repeat("x", 233)
	names := map[string]bool{}
	for _, c := range [][2]string{{"a-b", "c"}, {"a", "b-c"}, {"a.b", "c"}, {"a", "b.c"}, {"r", long + ".a"}, {"r", long + ".b"}} {
		name := LeaseName(c[0], c[1])
		if errs := validation.IsDNS1123Subdomain(name); names[name] || len(errs) > 0 {
			t.Errorf("%v gives %s, which is taken or invalid: %v", c, name, errs)
		}
		names[name] = true
	}
}

func TestLease(t *testing.T) {
	lease := Lease{
		Namespace: "ns", Name: goldenName, UID: "1", Version: "5", Ring: "checksum", Shard: "checksum-0", Holder: "p",
		Duration: 15 * time.Second, Renewal: 1234567,
		Report: Report{Table: "t", Generation: 7, Held: partition.Of(0, 1, 2, 700), DrainSeconds: 10, Leaving: true},
	}
	obj := &coordinationv1.Lease{}
	lease.WriteTo(obj)
	if want := map[string]string{"ringshard.dev/shard": "checksum-0", "ringshard.dev/report": goldenReport}; !reflect.DeepEqual(obj.Annotations, want) {
		t.Errorf("the annotations are %v", obj.Annotations)
	}
	if got := ParseLease(obj); got != lease {
		t.Errorf("read back as %+v", got)
	}
	for name, garble := range map[string]func(*coordinationv1.Lease){
		"no duration":    func(l *coordinationv1.Lease) { l.Spec.LeaseDurationSeconds = nil },
		"long duration":  func(l *coordinationv1.Lease) { l.Spec.LeaseDurationSeconds = new(int32(121)) },
		"copied":         func(l *coordinationv1.Lease) { l.Name = "copy" },
		"no annotations": func(l *coordinationv1.Lease) { l.Annotations = nil },
		"null report":    func(l *coordinationv1.Lease) { l.Annotations[AnnotationReport] = "null" },
		"held left out": func(l *coordinationv1.Lease) {
			l.Annotations[AnnotationReport] = `{"table":"t","generation":9,"drainSeconds":1}`
		},
	} {
		garbled := obj.DeepCopy()
		garble(garbled)
		if got := ParseLease(garbled); got.Problem == "" || got.Report != (Report{}) || got.Ended() {
			t.Errorf("%s: read as %+v", name, got)
		}
	}
}

func TestReportOfAMoveInSteps(t *testing.T) {
	// Shards of the first release also report "listed".
	const text = `{"table":"t","generation":1,"held":"0-3","loading":"2-3,7","listed":"3","step":2,"drainSeconds":10}`
	report, err := ParseReport(text)
	if err != nil || report.String() != strings.Replace(text, `"listed":"3",`, "", 1) || report.Step != 2 {
		t.Fatalf("read as %v, %v", report, err)
	}
	if got := report.Unopened("t", &Row{Granted: partition.First(5)}); got != partition.Of(2, 3, 4) {
		t.Errorf("unopened are %v", got)
	}
	if _, err := ParseReport(strings.Replace(text, `"step":2`, `"step":-2`, 1)); err == nil {
		t.Error("a negative step is accepted")
	}
}

func parseSpec(text string) (*Table, error) {
	obj := &v1alpha1.RingAssignment{}
	err := json.Unmarshal([]byte(text), &obj.Spec)
	return ParseTable(obj), err
}

func TestTable(t *testing.T) {
	table, err := parseSpec(goldenTable)
	if err != nil || table.Problem != "" || table.Unheld("") != partition.Of(7) || table.Row("1").Releasing != partition.Of(4) {
		t.Fatalf("read as %+v, %v", table, err)
	}
	if text, _ := json.Marshal(table.Object().Spec); string(text) != goldenTable {
		t.Errorf("written as %s", text)
	}
	for _, edit := range [][2]string{{`"5-6"`, `"4-6"`}, {`"5-6"`, `"5-8"`}, {`"5-6"`, `"6-5"`}, {`"4"`, `"3"`}, {`"2"`, `"1"`}} {
		if table, _ := parseSpec(strings.Replace(goldenTable, edit[0], edit[1], 1)); table.Problem == "" || len(table.Rows) != 2 {
			t.Errorf("with %s for %s: read as %+v", edit[1], edit[0], table)
		}
	}
}

func FuzzParseReport(f *testing.F) {
	f.Add(goldenReport)
	f.Add(`{"held":"","drainSeconds":1,"later":[]}`)
	f.Fuzz(func(t *testing.T, text string) {
		report, err := ParseReport(text)
		if err != nil {
			return
		}
		if again, err := ParseReport(report.String()); err != nil || again != report {
			t.Errorf("%q does not survive printing: %+v, %v", text, again, err)
		}
	})
}

func FuzzParseLease(f *testing.F) {
	f.Add("checksum-0", goldenReport, int32(15))
	f.Fuzz(func(t *testing.T, shard, report string, seconds int32) {
		obj := &coordinationv1.Lease{}
		(&Lease{Name: LeaseName("r", shard), Ring: "r", Shard: shard}).WriteTo(obj)
		obj.Annotations[AnnotationReport], obj.Spec.LeaseDurationSeconds = report, &seconds
		if l := ParseLease(obj); l.Duration < time.Second || l.Duration > MaxLeaseDuration || (l.Problem == "") == (l.Report == Report{}) {
			t.Errorf("read as %+v", l)
		}
	})
}

func FuzzParseTable(f *testing.F) {
	f.Add(goldenTable)
	f.Fuzz(func(t *testing.T, text string) {
		table, err := parseSpec(text)
		if err != nil || table.Problem != "" {
			return
		}
		total := table.Unheld("").Len()
		for _, row := range table.Rows {
			total += row.Granted.Len() + row.Releasing.Len()
		}
		if total != table.Partitions || !reflect.DeepEqual(ParseTable(table.Object()), table) {
			t.Errorf("accepted %+v", table)
		}
	})
}
