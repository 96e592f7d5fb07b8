package labeller

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"github.com/ringshard/ringshard/internal/placement"
)

// stalled is an API server on which audits never end and patches have no effect.
type stalled struct {
	metadata.ResourceInterface
	// readErr is the answer to a GET. Without it, each object is controlled by the Root "root".
	readErr error
}

func (s stalled) Resource(schema.GroupVersionResource) metadata.Getter { return s }
func (s stalled) Namespace(string) metadata.ResourceInterface          { return s }

func (s stalled) Get(_ context.Context, name string, _ metav1.GetOptions, _ ...string) (*metav1.PartialObjectMetadata, error) {
	return childOf("Root", "root", name, ""), s.readErr
}

func (stalled) List(ctx context.Context, opts metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	if opts.Limit == pageSize {
		<-ctx.Done()
	}
	return &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}, ctx.Err()
}

func (stalled) Watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (stalled) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*metav1.PartialObjectMetadata, error) {
	return &metav1.PartialObjectMetadata{}, nil
}

func childOf(kind, owner, name, label string) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: name, UID: types.UID(name),
		OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: owner, Controller: new(true)}},
	}}
	if label != "" {
		obj.Labels = map[string]string{"partition": label}
	}
	return obj
}

// duringAudit calls f with a Run that is busy with its first audit. Every root is in partition 0.
func duringAudit(t *testing.T, api stalled, f func(ctx context.Context, g Gomega, r *Run, root, child *placement.Kind)) {
	synctest.Test(t, func(t *testing.T) {
		ring := &placement.Ring{Label: "partition", Partitions: 1, NamespaceSelector: labels.Everything(), Kinds: []placement.Kind{
			{GroupKind: schema.GroupKind{Kind: "Root"}, Main: true, Namespaced: true, ObjectSelector: labels.Everything()},
			{GroupKind: schema.GroupKind{Kind: "Child"}, Controlled: true, Namespaced: true, ObjectSelector: labels.Everything()},
		}}
		r := New(api, api, nil, Options{Workers: 2}).Start(t.Context(), nil, ring, func() {})
		defer r.Stop()
		synctest.Wait()
		f(t.Context(), NewWithT(t), r, &ring.Kinds[0], &ring.Kinds[1])
	})
}

func TestAChildWithAnUnknownRootHoldsBackItsScope(t *testing.T) {
	duringAudit(t, stalled{readErr: errors.New("unavailable")}, func(ctx context.Context, g Gomega, r *Run, _, child *placement.Kind) {
		stray := childOf("Other", "other", "stray", "0")
		r.fail(ctx, item{kind: child, obj: stray}, verdict{placed: true}, errors.New("refused"))
		g.Expect(r.failures.holdsBack("root", "ns")).To(BeFalse(), "an object outside the ring has no root")

		r.fix(ctx, item{kind: child, obj: childOf("Child", "middle", "leaf", "")}, sourceAudit, r.inTurn)
		g.Expect(r.failures.holdsBack("root", "ns")).To(BeTrue())
		g.Expect(r.failures.holdsBack("root", metav1.NamespaceAll)).To(BeTrue(), "the root may be cluster-scoped")
		g.Expect(r.failures.holdsBack("root", "elsewhere")).To(BeFalse())
	})
}

func TestAPatchThatIsUndoneFails(t *testing.T) {
	duringAudit(t, stalled{}, func(ctx context.Context, g Gomega, r *Run, root, _ *placement.Kind) {
		r.fix(ctx, item{kind: root, obj: &metav1.ObjectMeta{Namespace: "ns", Name: "root"}}, sourceAudit, r.inTurn)
		g.Expect(r.failures.err()).To(MatchError(And(ContainSubstring("Root ns/root"), ContainSubstring("mutating webhook"))))
	})
}

func TestRightLabelsDoNotOverflowTheBacklog(t *testing.T) {
	duringAudit(t, stalled{}, func(ctx context.Context, g Gomega, r *Run, _, child *placement.Kind) {
		wrong := childOf("Child", "middle", "wrong", "")
		r.triage(ctx, child, watch.Modified, wrong)
		for i := range 2 * maxBacklog {
			r.triage(ctx, child, watch.Modified, childOf("Child", "middle"+strconv.Itoa(i), strconv.Itoa(i), "0"))
			synctest.Wait()
		}
		g.Expect(r.backlog.takeAudits()).To(BeEmpty())
		g.Expect(r.backlog.takeItems()).To(ContainElement(item{kind: child, obj: wrong}))
	})
}

func TestSiftingKeepsALaterEvent(t *testing.T) {
	b := newBacklog()
	b.add(item{obj: &metav1.ObjectMeta{UID: "a"}, unsure: true})
	sifted := b.unsure()[0]
	b.add(item{obj: &metav1.ObjectMeta{UID: "a"}})
	b.settle(sifted, false)
	NewWithT(t).Expect(b.takeItems()).To(HaveLen(1))
}

func TestACascadingDeletionLeavesNoFingerprints(t *testing.T) {
	duringAudit(t, stalled{readErr: apierrors.NewNotFound(schema.GroupResource{}, "")}, func(ctx context.Context, g Gomega, r *Run, _, child *placement.Kind) {
		for _, c := range []struct {
			label   string
			tracked int
		}{{"0", 0}, {"1", 1}, {"", 2}} {
			obj := childOf("Child", "gone"+c.label, "leaf", c.label)
			obj.DeletionTimestamp = new(metav1.Now())
			r.triage(ctx, child, watch.Modified, obj)
			r.fixBatch(ctx, r.backlog.takeItems())
			g.Expect(r.owners.fingerprints).To(HaveLen(c.tracked), "after the label %q", c.label)
		}
	})
}
