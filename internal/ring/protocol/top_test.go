package protocol

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestTopHasTheBusiestAndThoseThatWaitLongest(t *testing.T) {
	quiet := Usage{Namespace: "quiet", Name: "a \"b\"\n\tc", Controller: "secret", Partition: 7, Waiting: 1, Longest: 28 * time.Second}
	node := Usage{Name: "node-1", Controller: "node", Partition: 9, Busy: 0.5}
	all := []Usage{quiet, node}
	for i := range 100 {
		all = append(all,
			Usage{Namespace: "flood", Name: fmt.Sprint(i), Controller: "secret", Partition: 3, Busy: 0.0625, Waiting: 1, Longest: time.Second},
			Usage{Namespace: fmt.Sprint("small-", i), Name: "x", Controller: "secret", Busy: 0.001})
	}
	top := TopOf(all)
	namespaces, objects := top.Usages()
	if want := (Usage{Namespace: "flood", Partition: 3, Busy: 6.25, Waiting: 100, Longest: time.Second}); namespaces[0] != want || namespaces[1].Namespace != "" {
		t.Errorf("the namespaces are %+v", namespaces)
	}
	if last := namespaces[len(namespaces)-1]; last.Namespace != "quiet" || last.Longest != quiet.Longest || len(namespaces) > 2*topLength {
		t.Errorf("the namespaces are %+v", namespaces)
	}
	if len(objects) != topLength+1 || objects[0] != node || objects[topLength] != quiet {
		t.Errorf("the objects are %+v", objects)
	}
	if slices.Reverse(all); TopOf(all) != top {
		t.Error("it depends on the order")
	}
}

func TestTopSkipsWhatItCannotRead(t *testing.T) {
	namespaces, objects := Top("nonsense\n\n1 NaN 0 0 \"a\" \"\" \"\"\n1 +Inf 0 0 \"a\" \"\" \"\"\n1 2 0 0 \"b\" \"\" \"\" later\r\n1 2").Usages()
	if !slices.Equal(namespaces, []Usage{{Namespace: "b", Partition: 1, Busy: 2}}) || objects != nil {
		t.Errorf("got %+v and %+v", namespaces, objects)
	}
}
