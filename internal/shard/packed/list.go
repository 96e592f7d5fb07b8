package packed

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// queryField is no real index. controller-runtime asks a store only for a List's first field, and applies the
// other options to the decoded objects. So a List gets this as its first field, with the number of a query.
const queryField = "ringshard.dev/packed-query"

type query struct {
	client.ListOptions
	asked atomic.Bool
}

var (
	// queries has a *query for each running List.
	queries   sync.Map
	lastQuery atomic.Uint64
)

// Cache is controller-runtime's, with a List that decodes only what it returns.
type Cache struct{ cache.Cache }

// List implements client.Reader.
func (c Cache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	q := &query{}
	q.ApplyOptions(opts)
	number := strconv.FormatUint(lastQuery.Add(1), 10)
	selector := fields.OneTermEqualSelector(queryField, number)
	if q.FieldSelector != nil {
		if len(q.FieldSelector.Requirements()) == 0 { // The cache refuses that.
			return c.Cache.List(ctx, list, opts...)
		}
		selector = fields.AndSelectors(selector, q.FieldSelector)
	}
	queries.Store(number, q)
	defer queries.Delete(number)
	err := c.Cache.List(ctx, list, append(slices.Clip(opts), client.MatchingFieldsSelector{Selector: selector})...)
	if err != nil && !q.asked.Load() && strings.Contains(err.Error(), queryField) { // The informer is not packed.
		return c.Cache.List(ctx, list, opts...)
	}
	return err
}

// answer takes the prefix of a field's index, and a query's number behind the prefix of a field's value.
func (s *Store) answer(indexPrefix, value string) ([]any, error) {
	cut := strings.LastIndex(value, "/") + 1
	running, ok := queries.Load(value[cut:])
	if !ok {
		return nil, fmt.Errorf("the field %s is reserved", queryField)
	}
	q := running.(*query)
	q.asked.Store(true)
	candidates, err := s.candidates(q, indexPrefix, value[:cut])
	var found []any
	for _, stored := range candidates {
		if q.Limit > 0 && int64(len(found)) == q.Limit {
			break
		}
		if q.LabelSelector == nil || q.LabelSelector.Matches(labelsOf(stored)) {
			found = append(found, Unpack(stored))
		}
	}
	return found, err
}

func (s *Store) candidates(q *query, indexPrefix, valuePrefix string) ([]any, error) {
	switch {
	case q.FieldSelector != nil:
	case q.Namespace != "":
		return s.Indexer.ByIndex(toolscache.NamespaceIndex, q.Namespace)
	default:
		return s.Indexer.List(), nil
	}
	var found []any
	for n, field := range q.FieldSelector.Requirements() {
		name, value := indexPrefix+field.Field, valuePrefix+field.Value
		matching, err := s.Indexer.ByIndex(name, value)
		if err != nil {
			return nil, err
		}
		if n > 0 {
			// By name, since the object may have changed between the two reads. The cache checks each field again.
			names := sets.New(each(matching, nameOf)...)
			matching = slices.DeleteFunc(found, func(stored any) bool { return !names.Has(nameOf(stored)) })
		}
		if found = matching; len(found) == 0 {
			break
		}
	}
	return found, nil
}

func nameOf(stored any) any {
	name, _ := toolscache.ObjectToName(stored) // The store has made a key of it.
	return name
}

func labelsOf(stored any) labels.Labels {
	switch s := stored.(type) {
	case *item:
		return &s.labels
	case client.Object:
		return labels.Set(s.GetLabels())
	default:
		return labels.Set{}
	}
}
