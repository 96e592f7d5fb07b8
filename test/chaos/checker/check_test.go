package checker

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const parent, child = "Secret/n/a", "ConfigMap/n/a"

// In these stories times are in seconds, and each process has one reconcile.
func at(t time.Duration, process string, op Op, object string) Record {
	return Record{At: t * time.Second, Process: process, Op: op, Object: object, Reconcile: 1}
}
func begin(t time.Duration, process string) Record { return at(t, process, OpBegin, parent) }
func end(t time.Duration, process string) Record   { return at(t, process, OpEnd, parent) }

func read(t time.Duration, process, object string, version uint64) Record {
	r := at(t, process, OpRead, object)
	r.Version = version
	return r
}

func write(sent, t time.Duration, process, object string, version uint64) Record {
	r := at(t, process, OpWrite, object)
	r.Sent, r.Version = sent*time.Second, version
	return r
}

func outside(r Record) Record {
	r.Reconcile = 0
	return r
}
func signal(t time.Duration, op Op) Record { return outside(at(t, "a", op, "")) }

func kinds(violations []Violation) (kinds []Kind) {
	for _, v := range violations {
		kinds = append(kinds, v.Kind)
	}
	return kinds
}

func TestCheck(t *testing.T) {
	created := outside(write(1, 2, User, parent, 5))
	pause, resume := signal(12, OpPause), signal(30, OpResume)
	for _, tc := range []struct {
		name    string
		journal []Record
		want    []Kind
	}{
		{"a clean hand-over", []Record{
			created, begin(10, "a"), write(11, 12, "a", child, 7), end(13, "a"),
			begin(14, "b"), read(15, "b", parent, 5), read(15, "b", child, 7), end(16, "b"),
		}, nil},
		{"two at once", []Record{begin(10, "a"), begin(11, "b"), end(12, "a"), end(13, "b")}, []Kind{Overlap}},
		{"two objects at once", []Record{begin(10, "a"), at(11, "b", OpBegin, "Secret/n/b"), end(12, "a"), end(13, "b")}, nil},
		{"a successor after a kill", []Record{begin(10, "a"), signal(11, OpKill), begin(12, "b"), end(13, "b")}, nil},
		{"a successor before the kill", []Record{begin(10, "a"), begin(11, "b"), signal(12, OpKill), end(13, "b")}, []Kind{Overlap}},
		{"no end, but a later sign of life", []Record{begin(10, "a"), begin(11, "b"), read(12, "a", parent, 5), end(13, "b")}, []Kind{Overlap}},
		{"a successor during a pause", []Record{begin(10, "a"), pause, begin(20, "b"), resume, end(31, "a"), end(40, "b")}, nil},
		{"a successor before the pause", []Record{begin(10, "a"), begin(11, "b"), pause, end(20, "b"), resume, end(31, "a")}, []Kind{Overlap}},
		{"running on after a pause", []Record{begin(10, "a"), pause, begin(20, "b"), resume, end(35, "a"), end(40, "b")}, []Kind{Overlap}},
		{"a write after a pause", []Record{
			begin(10, "a"), pause, begin(20, "b"), end(21, "b"), resume, write(31, 31, "a", child, 9), end(31, "a"),
		}, []Kind{LateWrite}},
		{"a write that was on the wire at a pause", []Record{
			begin(10, "a"), pause, resume, write(11, 31, "a", child, 9), end(31, "a"), begin(32, "b"), read(33, "b", child, 7), end(34, "b"),
		}, nil},
		{"a write after a short pause must be seen", []Record{
			begin(10, "a"), pause, resume, write(31, 31, "a", child, 9), end(31, "a"), begin(32, "b"), read(33, "b", child, 7), end(34, "b"),
		}, []Kind{StaleRead}},
		{"waking into a reconcile that does nothing", []Record{
			pause, begin(20, "b"), write(21, 22, "b", child, 9), resume, begin(31, "a"), read(31, "a", child, 7), end(31, "a"),
			write(33, 34, "b", child, 10), end(35, "b"),
		}, nil},
		{"waking into a reconcile that writes", []Record{
			pause, begin(20, "b"), write(21, 22, "b", child, 9), end(23, "b"),
			resume, begin(31, "a"), read(31, "a", child, 7), write(31, 31, "a", child, 10), end(31, "a"),
		}, []Kind{StaleRead}},
		{"a stale main object", []Record{
			begin(10, "a"), write(11, 12, "a", parent, 7), end(13, "a"), begin(14, "b"), read(15, "b", parent, 5),
		}, []Kind{StaleRead}},
		{"a child that is missed", []Record{
			begin(10, "a"), write(11, 12, "a", child, 7), end(13, "a"), begin(14, "b"), read(15, "b", child, 0),
		}, []Kind{StaleRead}},
		{"a write that only a proxy saw accepted", []Record{
			outside(write(11, 12, "a", child, 7)), begin(14, "b"), read(15, "b", child, 6),
		}, []Kind{StaleRead}},
		{"lagging behind a user and oneself", []Record{
			created, outside(write(3, 4, "a", child, 7)), begin(10, "a"), read(11, "a", parent, 4), read(11, "a", child, 0),
		}, nil},
		{"a false deletion", []Record{created, begin(10, "a"), read(11, "a", parent, 0)}, []Kind{FalseDeletion}},
		{"a deletion that is seen too early", []Record{
			created, begin(10, "a"), read(11, "a", parent, 0), outside(at(12, User, OpDeleting, parent)),
		}, []Kind{FalseDeletion}},
		{"a true deletion", []Record{created, outside(at(9, User, OpDeleting, parent)), begin(10, "a"), read(11, "a", parent, 0)}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := Check(tc.journal).Violations; !slices.Equal(kinds(got), tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}

func TestCheckFinal(t *testing.T) {
	type state struct {
		secrets    []corev1.Secret
		configMaps []corev1.ConfigMap
	}
	for name, spoil := range map[string]func(*state){
		"right":      nil,
		"missing":    func(s *state) { s.configMaps = nil },
		"orphaned":   func(s *state) { s.secrets = nil },
		"outdated":   func(s *state) { s.configMaps[0].Data["k"] = "old" },
		"other's":    func(s *state) { s.secrets[0].UID = "2" },
		"unfinished": func(s *state) { s.secrets[0].DeletionTimestamp = new(metav1.Now()) },
	} {
		t.Run(name, func(t *testing.T) {
			s := state{
				[]corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1"}, Data: map[string][]byte{"k": []byte("v")}}},
				[]corev1.ConfigMap{{
					ObjectMeta: metav1.ObjectMeta{Name: "a", OwnerReferences: []metav1.OwnerReference{{UID: "1", Controller: new(true)}}},
					Data:       map[string]string{"k": "v"},
				}},
			}
			var want []Kind
			if spoil != nil {
				spoil(&s)
				want = []Kind{WrongAtEnd}
			}
			if got := CheckFinal(s.secrets, s.configMaps); !slices.Equal(kinds(got), want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestJournal(t *testing.T) {
	dir := t.TempDir()
	for _, process := range []string{"a", "b"} {
		journal, err := Open(dir, process)
		if err != nil {
			t.Fatal(err)
		}
		actor, end := journal.Begin(parent)
		obj := &metav1.ObjectMeta{ResourceVersion: "7"}
		_ = actor.Read(child, obj, func() error { return apierrors.NewNotFound(corev1.Resource("configmaps"), "a") })
		_ = actor.Read(parent, obj, func() error { return errors.New("no answer, so no record") })
		_ = actor.Write(child, obj, func() error { return nil })
		end()
		if err := journal.Close(); err != nil {
			t.Fatal(err)
		}
	}
	records, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	if got := Check(records); got.Reconciles != 2 || got.HandOvers != 1 || !slices.Equal(kinds(got.Violations), []Kind{StaleRead}) {
		t.Errorf("got %+v, want two reconciles, a hand-over and a stale read", got)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte(`{"at":1,"op":"begin","process":"a","reconcile":1,"object":"x"}` + "\n" + `{"at":2,"op":"resume","process":"a"}` + "\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := parse(data)
		if err != nil {
			return
		}
		Check(records)
		if torn, err := parse(append(slices.Clone(data), `{"at":3,"op`...)); err != nil || !slices.Equal(torn, records) {
			t.Errorf("a torn last line changed %v to %v, %v", records, torn, err)
		}
	})
}
