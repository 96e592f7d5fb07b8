package cli

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

func (a *app) whereCommand() *cobra.Command {
	var output format
	var ring string
	cmd := &cobra.Command{
		Use:   "where TYPE/NAME",
		Short: "Show which partition and shard an object is in, and what keeps it from being reconciled",
		Example: `  {ringshard} where secret/db-password -n shop
  {ringshard} where cm checksums-db-password -n shop --ring checksum -o json`,
		Args:              argsAre(1, 2),
		ValidArgsFunction: firstArg(a.completing(a.completeObjects)),
		RunE: a.connected(func(ctx context.Context, c *cluster, args []string) error {
			doc, err := a.where(ctx, c, args, ring)
			if err != nil {
				return err
			}
			return a.print(output, doc)
		}),
	}
	output.bind(cmd)
	cmd.Flags().StringVar(&ring, "ring", "", "Look in this ring only. An embedded one can be given as NAMESPACE/NAME.")
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("ring", a.completing(completeRings)))
	return cmd
}

func (a *app) where(ctx context.Context, c *cluster, args []string, onlyRing string) (*whereDocument, error) {
	typed, name, err := parseTarget(args)
	if err != nil {
		return nil, err
	}
	c.scoped = false // The namespace is the object's.
	rings, err := c.rings(ctx, onlyRing)
	if err != nil {
		return nil, err
	}
	mapping, err := a.mappingFor(typed)
	if err != nil {
		return nil, err
	}
	kind := mapping.GroupVersionKind.GroupKind()
	doc := &whereDocument{
		TypeMeta: documentOf("WhereReport"), Object: objectName{Group: kind.Group, Kind: kind.Kind, Name: name},
		Rings: []whereabouts{}, Exclusions: []exclusion{},
	}
	if doc.Object.Namespace, err = a.namespaceFor(mapping); err != nil {
		return nil, err
	}
	obj, err := c.objects.Resource(mapping.Resource).Namespace(doc.Object.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no %s", doc.Object)
	} else if err != nil {
		return nil, err
	}
	for i := range rings {
		if err := c.locate(ctx, doc, &rings[i], kind, obj); err != nil {
			return nil, fmt.Errorf("ring %s: %w", rings[i].Name, err)
		}
	}
	return doc, nil
}

// locate adds to doc where obj is in one ring, or why it is not in it.
func (c *cluster) locate(ctx context.Context, doc *whereDocument, spec *v1alpha1.ControllerRing, groupKind schema.GroupKind, obj metav1.Object) error {
	out := exclusion{Ring: spec.Name, Reason: reasonNotListed, Message: "the ring does not list its resource"}
	if value, ok := obj.GetLabels()[v1alpha1.PartitionLabel(spec.Name)]; ok {
		out.Label = &value
	}
	// A ring that is of no concern must not fail the command, as it would if its API group is down.
	if !slices.ContainsFunc(listedResources(spec), func(r v1alpha1.GroupResource) bool { return r.Group == groupKind.Group }) {
		doc.Exclusions = append(doc.Exclusions, out)
		return nil
	}
	ring, problems, err := c.resolve(ctx, spec)
	if err != nil {
		return err
	}
	kind := ring.Kind(groupKind)
	if kind == nil {
		doc.Exclusions = append(doc.Exclusions, out)
		return nil
	}
	placed, err := ring.Place(ctx, kind, obj, c.newReader())
	if err != nil {
		return err
	}
	if placed.Flaw != "" {
		problems = append(problems, string(placed.Flaw))
	}
	if placed.Excluded != "" {
		out.Reason, out.Message = exclusionReasons[placed.Excluded], strings.Join(append([]string{string(placed.Excluded)}, problems...), "; ")
		doc.Exclusions = append(doc.Exclusions, out)
		return nil
	}
	status, err := c.summarize(ctx, spec, nil)
	if err != nil {
		return err
	}
	// A controlled object is reconciled through its root.
	if !kind.Main {
		kind = placed.Root.Kind
	}
	doc.Rings = append(doc.Rings, describe(placed, kind.Resource.GroupResource(), out.Label, &status, problems))
	return nil
}

func listedResources(ring *v1alpha1.ControllerRing) (all []v1alpha1.GroupResource) {
	for _, main := range ring.Spec.Resources {
		all = append(append(all, main.GroupResource), main.ControlledResources...)
	}
	return all
}

func describe(placed placement.Placement, reconciled schema.GroupResource, label *string, status *ringstatus.Ring, problems []string) whereabouts {
	root := placed.Root
	status, side := status.For(root.Namespace)
	w := whereabouts{
		Ring: status.Name, Pool: side.Pool, Key: placed.Key, Partition: placed.Partition, Label: label, Problems: append([]string{}, problems...),
		Root: objectName{Group: root.Kind.Group, Kind: root.Kind.Kind, Namespace: root.Namespace, Name: root.Name},
	}
	for i := range status.Shards {
		if shard := &status.Shards[i]; shard.Partitions.Ranges.Has(w.Partition) {
			w.Shard = &holder{Name: shard.Name, State: shard.State}
		}
	}
	for i := range status.Moves {
		if move := &status.Moves[i]; move.Partitions.Ranges.Has(w.Partition) {
			w.Move = &pendingMove{WaitingFor: move.WaitingFor, Message: move.Message}
		}
	}
	found, checked := status.Obstacles(w.Partition, reconciled.String(), path.Join(root.Namespace, root.Name))
	var unlabelled string
	switch {
	case status.Cache == v1alpha1.CacheWhole:
	case label == nil && checked: // Its shard has the library, which reconciles it all the same.
		w.Problems = append(w.Problems, "it has no partition label, so every shard caches it until the sharder sets one")
	case label == nil:
		unlabelled = "it has no partition label, so no shard under `ringshard run` sees it until the sharder sets one"
	case *label != strconv.Itoa(w.Partition):
		unlabelled = fmt.Sprintf("its partition label is %q, so the shard of partition %d does not see it", *label, w.Partition)
	}
	w.Obstacles = []ringstatus.Obstacle{}
	if unlabelled != "" {
		w.Problems = append(w.Problems, unlabelled)
		w.Obstacles = append(w.Obstacles, ringstatus.Obstacle{Reason: ringstatus.NotLabelled, Message: "If this lasts, the ring's Ready condition says why."})
	}
	if side.ReleasingSince > 0 {
		w.Obstacles = append(w.Obstacles, ringstatus.Obstacle{Reason: ringstatus.NamespaceMoving, Message: "Its namespace changes pools, once every shard has ended its work there."})
	}
	w.Obstacles, w.checked = append(w.Obstacles, found...), checked
	if len(w.Obstacles) > 0 && status.Sharder.State == ringstatus.SharderDown {
		w.Obstacles = append(w.Obstacles, ringstatus.Obstacle{Reason: ringstatus.NoSharder, Message: status.Sharder.Message})
	}
	return w
}
