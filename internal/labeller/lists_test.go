package labeller

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func listOf(count int) string {
	items := slices.Repeat([]string{`{"metadata":{"name":"a"},"data":{"k":[1]}}`}, count)
	return `{"kind":"List","items":[` + strings.Join(items, ",") + `],"metadata":{"continue":"next"}}` + "\n"
}

func decodeBatches(text string) (batches []int, next string, err error) {
	next, err = decodeList(strings.NewReader(text), func(batch []metav1.PartialObjectMetadata) { batches = append(batches, len(batch)) })
	return batches, next, err
}

func TestDecodeList(t *testing.T) {
	for text, want := range map[string][]int{
		listOf(0):               {0},
		listOf(batchSize):       {batchSize},
		listOf(2*batchSize + 1): {batchSize, batchSize, 1},
		`{"metadata":{"continue":"next"},"items":null}`: {0},
	} {
		if got, next, err := decodeBatches(text); err != nil || next != "next" || !slices.Equal(got, want) {
			t.Errorf("got batches %v and %q, %v; want %v", got, next, err, want)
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
		if _, _, err := decodeBatches(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func FuzzDecodeList(f *testing.F) {
	f.Add(listOf(2))
	f.Fuzz(func(t *testing.T, text string) {
		if batches, _, err := decodeBatches(text); err == nil && slices.Max(batches) > batchSize {
			t.Errorf("batches of %v", batches)
		}
	})
}
