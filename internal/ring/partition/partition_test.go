package partition

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"
)

// These values are on users' objects. If one changes, every existing label is wrong.
func TestGoldenKeys(t *testing.T) {
	// The published test vector of XXH64 with seed 0.
	if got := Key("").Partition(1000); xxhash.Sum64String("") != 0xef46db3751d8e999 || got != 0xef46db3751d8e999%1000 {
		t.Errorf("the hash is not XXH64: the empty key is in partition %d", got)
	}
	for _, c := range []struct {
		key         Key
		text        string
		of1024, of7 int
	}{
		{KeyOf(schema.GroupKind{Kind: "Secret"}, "default", "token"), "/Secret/default/token", 432, 2},
		{KeyOf(schema.GroupKind{Group: "apps", Kind: "Deployment"}, "shop", "web"), "apps/Deployment/shop/web", 770, 5},
		{KeyOf(schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}, "", "system:node"), "rbac.authorization.k8s.io/ClusterRole/system:node", 222, 0},
		{NamespaceKey("sandbox"), "/Namespace/sandbox", 582, 1},
	} {
		if string(c.key) != c.text || c.key.Partition(1024) != c.of1024 || c.key.Partition(7) != c.of7 {
			t.Errorf("%s is in %d of 1024 and %d of 7; want %+v", c.key, c.key.Partition(1024), c.key.Partition(7), c)
		}
	}
}

func TestSetText(t *testing.T) {
	for text, set := range map[string]Set{"": {}, "0": Of(0), "0-1": Of(0, 1), "0-2,63-64,1023": Of(0, 1, 2, 63, 64, 1023), "0-1023": First(Max)} {
		if parsed, err := Parse(text); err != nil || parsed != set || set.String() != text {
			t.Errorf("%q parses to %v, %v; its set prints as %q", text, parsed, err, set)
		}
	}
	for _, text := range []string{",", "1,", "-1", "1-", "3-2", "1024", "0-1024", "01", "+1", " 1", "1-2-3", "x"} {
		if set, err := Parse(text); err == nil {
			t.Errorf("%q parses to %v", text, set)
		}
	}
}

func TestSetAgreesWithAMap(t *testing.T) {
	draw := func(t *rapid.T) (Set, map[int]bool) {
		var set Set
		model := map[int]bool{}
		for _, from := range rapid.SliceOf(rapid.IntRange(0, Max-1)).Draw(t, "starts") {
			for p := range min(rapid.IntRange(1, 70).Draw(t, "length"), Max-from) {
				set.Add(from + p)
				model[from+p] = true
			}
		}
		return set, model
	}
	rapid.Check(t, func(t *rapid.T) {
		a, inA := draw(t)
		b, inB := draw(t)
		if !slices.Equal(slices.Collect(a.All()), slices.Sorted(maps.Keys(inA))) || a.Len() != len(inA) || a.Empty() != (len(inA) == 0) {
			t.Fatalf("%v differs from %v", a, inA)
		}
		if parsed, err := Parse(a.String()); err != nil || parsed != a {
			t.Fatalf("%v parses to %v, %v", a, parsed, err)
		}
		union, both, only := a.Union(b), a.Intersect(b), a.Minus(b)
		for p := range Max {
			if union.Has(p) != (inA[p] || inB[p]) || both.Has(p) != (inA[p] && inB[p]) || only.Has(p) != (inA[p] && !inB[p]) {
				t.Fatalf("wrong at %d", p)
			}
		}
		n := rapid.IntRange(0, Max).Draw(t, "n")
		if last := slices.Collect(a.All())[max(0, a.Len()-n):]; a.Highest(n) != Of(last...) {
			t.Fatalf("the highest %d of %v are %v", n, a, a.Highest(n))
		}
		if p := rapid.IntRange(0, Max-1).Draw(t, "p"); !a.Empty() {
			selector, err := labels.Parse(a.Selector("l"))
			if err != nil || selector.Matches(labels.Set{"l": strconv.Itoa(p)}) != inA[p] {
				t.Fatalf("the selector is wrong at %d: %v", p, err)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"", "0-340,700", "5,1-9,5", "1024", "07"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, ok := ParseLabel(text); ok && (strconv.Itoa(p) != text || p < 0 || p >= Max) {
			t.Errorf("label %q parses to %d", text, p)
		}
		set, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(set.String()); err != nil || again != set {
			t.Errorf("%q does not survive printing: %v, %v", text, again, err)
		}
	})
}
