package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/cli/terminal"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const unlabelWorkers = 8

func (a *app) unlabelCommand() *cobra.Command {
	var output format
	var dryRun string
	var force bool
	var resources []string
	cmd := &cobra.Command{
		Use:   "unlabel RING",
		Short: "Remove the partition labels of a ring that is deleted or has cache Whole",
		Long: `Remove the label partition.ringshard.dev/RING from every object in the cluster that has it, and
change nothing else. The ring must have been deleted, or work with cache Whole. It is safe to
interrupt and to repeat.

A label that was copied into a pod template stays on its pods, which would be replaced without it, and
on the other objects of that partition in their namespace, from which it may be copied again.`,
		Example: `  {ringshard} unlabel checksum --dry-run
  {ringshard} unlabel checksum --resources secrets,configmaps`,
		Args:              argsAre(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *cluster, args []string) error {
			ring, err := parseRingName(args[0])
			if err != nil {
				return err
			}
			mode, ok := dryRunModes[clean(dryRun)]
			if !ok {
				return fmt.Errorf("--dry-run is %.20q: use none, client or server", dryRun)
			}
			if *a.kube.Namespace != "" {
				return errors.New("unlabel works on the whole cluster: leave out --namespace")
			}
			u := &unlabeller{app: a, cluster: c, force: force, doc: unlabelDocument{
				TypeMeta: documentOf("UnlabelReport"), Ring: ring, Label: v1alpha1.PartitionLabel(ring), DryRun: mode,
				Resources: []unlabelled{}, Errors: []string{},
			}}
			return u.run(ctx, resources, output)
		}),
	}
	output.bind(cmd)
	cmd.Flags().StringVar(&dryRun, "dry-run", dryRunNone, "Change nothing: client only counts, and server also has the API server check each change.")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = dryRunClient
	cmd.Flags().StringSliceVar(&resources, "resources", nil, "Search only these types, instead of every one that the cluster serves.")
	cmd.Flags().BoolVar(&force, "force", false, "Also remove labels that were copied into pod templates. Their pods may be replaced.")
	return cmd
}

type unlabeller struct {
	*app
	cluster *cluster
	doc     unlabelDocument
	force   bool
	copies  copies
}

func (u *unlabeller) run(ctx context.Context, only []string, output format) error {
	gone, err := u.checkLabelsUnused(ctx)
	if err == nil && gone {
		err = u.checkShardsGone(ctx)
	}
	if err != nil {
		return err
	}
	resources, err := u.resources(only)
	if err != nil {
		return err
	}
	if !u.force {
		if err := u.findCopies(ctx); err != nil {
			return err
		}
	}
	var stopped error
	for _, resource := range resources {
		err := u.sweep(ctx, resource)
		_, answered := errors.AsType[*apierrors.StatusError](err)
		if err != nil && !answered {
			stopped = err
			u.doc.Errors = append(u.doc.Errors, "stopped early: "+oneLine(err))
			break
		}
		// A resource can go away with its CRD at any time.
		if client.IgnoreNotFound(err) != nil {
			u.doc.Errors = append(u.doc.Errors, fmt.Sprintf("listing %s: %v", resource.GroupResource(), err))
		}
	}
	u.doc.Complete = len(u.doc.Errors) == 0
	if err := cmp.Or(u.print(output, &u.doc), stopped); err != nil || u.doc.Complete {
		return err
	}
	return fmt.Errorf("labels may be left, so repeat the command, with --resources if you may not search every type; %s, the first: %s",
		terminal.Count(len(u.doc.Errors), "failure"), u.doc.Errors[0])
}

// checkLabelsUnused passes if the ring is gone, or asks for Whole and has a table that says so.
func (u *unlabeller) checkLabelsUnused(ctx context.Context) (gone bool, _ error) {
	ring := &v1alpha1.ControllerRing{}
	var table *protocol.Table
	err := u.cluster.client.Get(ctx, client.ObjectKey{Name: u.doc.Ring}, ring)
	if err == nil {
		table, err = u.cluster.table(ctx, ring)
	}
	switch {
	case apierrors.IsNotFound(err):
		return true, nil
	case err != nil:
		// Not wrapped: a caller must not take it for the failure of one resource, and go on.
		return false, errors.New(oneLine(err))
	case protocol.CacheOf(ring, table) != v1alpha1.CacheWhole:
		return false, fmt.Errorf("ring %s still exists, and its shards need the labels: first run kubectl delete controllerring %[1]s", ring.Name)
	case !table.Serves(ring) || !table.Whole || table.Settling:
		return false, fmt.Errorf("the shards of ring %s may still work with cache Share, and need the labels: see its Balanced condition", ring.Name)
	default:
		return false, nil
	}
}

// checkShardsGone protects a shard that is still draining: to it, a lost label looks like a deletion.
func (u *unlabeller) checkShardsGone(ctx context.Context) error {
	now := time.Now()
	leases, err := u.cluster.leases(ctx, metav1.NamespaceAll, client.MatchingLabels{v1alpha1.LabelRing: u.doc.Ring})
	for i := range leases {
		if l := &leases[i]; !l.Ended() && !l.Report.Held.Empty() && !ringstatus.Overdue(l, now) {
			return fmt.Errorf("shard %s is still ending its work in ring %s: try again in a moment", l.Shard, u.doc.Ring)
		}
	}
	return err
}

// resources returns those to search, in a fixed order. The ring may be gone, so it is not asked.
func (u *unlabeller) resources(only []string) (resources []schema.GroupVersionResource, err error) {
	for _, typed := range only {
		if clean(typed) == "" {
			continue
		}
		mapping, err := u.mappingFor(typed)
		if err != nil {
			return nil, err
		}
		resources = append(resources, mapping.Resource)
	}
	if only != nil && len(resources) == 0 {
		return nil, errors.New("--resources is empty: name some types, or leave it out to search all")
	}
	if only == nil {
		lists, err := u.cluster.discovery.ServerPreferredResources()
		if discovery.IsGroupDiscoveryFailedError(err) {
			u.doc.Errors = append(u.doc.Errors, err.Error())
		} else if err != nil {
			return nil, err
		}
		served, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "patch"}}, lists))
		if err != nil {
			return nil, err
		}
		// These are the core group's Events under another name.
		delete(served, schema.GroupVersionResource{Group: "events.k8s.io", Version: "v1", Resource: "events"})
		resources = slices.Collect(maps.Keys(served))
	}
	slices.SortFunc(resources, func(a, b schema.GroupVersionResource) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Resource, b.Resource))
	})
	return slices.CompactFunc(resources, func(a, b schema.GroupVersionResource) bool { return a.GroupResource() == b.GroupResource() }), nil
}

// sweep removes the label from one resource. An object that refuses does not hold up the others.
func (u *unlabeller) sweep(ctx context.Context, resource schema.GroupVersionResource) error {
	count := unlabelled{Group: resource.Group, Resource: resource.Resource}
	var mu sync.Mutex // Guards count and failure while a page is patched.
	var failure error
	err := u.cluster.eachPage(ctx, resource, u.doc.Label, func(page []metav1.PartialObjectMetadata) error {
		if len(page) == 0 {
			return nil
		}
		// Someone may have made the ring again, or set it back to Share.
		if _, err := u.checkLabelsUnused(ctx); err != nil {
			return err
		}
		listed := len(page)
		page = slices.DeleteFunc(page, func(obj metav1.PartialObjectMetadata) bool {
			return u.copies.need(obj.Namespace, obj.Labels[u.doc.Label])
		})
		count.Kept += listed - len(page)
		workqueue.ParallelizeUntil(ctx, unlabelWorkers, len(page), func(i int) {
			err := u.remove(ctx, resource, &page[i])
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				count.Removed++
			} else if ctx.Err() == nil {
				count.Failed++
				failure = cmp.Or(failure, fmt.Errorf("patching %s %s: %w", resource.GroupResource(), client.ObjectKeyFromObject(&page[i]), err))
			}
		})
		u.notef("%s: %d so far", resource.GroupResource(), count.Removed)
		return ctx.Err()
	})
	if count.Removed+count.Failed+count.Kept > 0 {
		u.doc.Resources = append(u.doc.Resources, count)
	}
	if failure != nil {
		u.doc.Errors = append(u.doc.Errors, failure.Error())
	}
	return err
}

// remove needs no precondition: the patch is right for any version of any object of that name.
func (u *unlabeller) remove(ctx context.Context, resource schema.GroupVersionResource, obj metav1.Object) error {
	opts := metav1.PatchOptions{FieldManager: "ringshard-unlabel"}
	switch u.doc.DryRun {
	case dryRunClient:
		return nil
	case dryRunServer:
		opts.DryRun = []string{metav1.DryRunAll}
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}}}`, u.doc.Label)
	_, err := u.cluster.objects.Resource(resource).Namespace(obj.GetNamespace()).Patch(ctx, obj.GetName(), types.MergePatchType, patch, opts)
	return client.IgnoreNotFound(err)
}
