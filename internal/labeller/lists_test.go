package labeller

import (
	"slices"
	"strings"
	"testing"
)

func listOf(count int) string {
	items := slices.Repeat([]string{`{"metadata":{"name":"a","annotations":{"k":"v"},"managedFields":[{}]},"data":{"k":[1]}}`}, count)
	return `{"kind":"List","items":[` + strings.Join(items, ",") + `],"metadata":{"continue":"next"}}` + "\n"
}

func TestDecodeList(t *testing.T) {
	for text, want := range map[string]int{
		listOf(0):        0,
		listOf(pageSize): pageSize,
		`{"metadata":{"continue":"next"},"items":null}`: 0,
	} {
		list, err := decodeList(strings.NewReader(text))
		if err != nil || list.Continue != "next" || len(list.Items) != want {
			t.Fatalf("got %v, %v; want %d items", list, err, want)
		}
		for _, obj := range list.Items {
			if obj.Name != "a" || obj.Annotations != nil || obj.ManagedFields != nil {
				t.Fatalf("got %v, want the name alone", obj)
			}
		}
	}
}

func TestNoPartOfAListPassesForAll(t *testing.T) {
	whole := strings.TrimSpace(listOf(2))
	texts := []string{"null", "[]", `{"items":{}}`, `{"items":[1]}`}
	for end := range len(whole) {
		texts = append(texts, whole[:end])
	}
	for _, text := range texts {
		if _, err := decodeList(strings.NewReader(text)); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func FuzzDecodeList(f *testing.F) {
	f.Add(listOf(2))
	f.Fuzz(func(t *testing.T, text string) {
		if list, err := decodeList(strings.NewReader(text)); (list == nil) == (err == nil) {
			t.Errorf("got %v and %v", list, err)
		}
	})
}
