package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// conflictRetry matters only if a predicate hides the change that caused the conflict.
const conflictRetry = time.Second

// Finalizer is clean-up that must finish before an object may go.
type Finalizer[T client.Object] struct {
	// Name is the entry in metadata.finalizers, such as "example.com/bucket".
	Name string
	// Selector and ShouldHandle work as a [Handler]'s do, but decide only whether the finalizer is
	// attached. Once attached it stays and runs, whether or not the object still matches.
	Selector     string
	ShouldHandle func(ctx context.Context, obj T) bool

	// Finalize cleans up. The finalizer is removed when it returns neither an error nor a requeue.
	Finalize func(ctx context.Context, obj T) (reconcile.Result, error)
}

// AddFinalizer appends a finalizer. Finalizers run in the order in which they were added. Attaching
// and removing them needs the right to patch the type.
func (d *Dispatcher[T]) AddFinalizer(f Finalizer[T]) error {
	f.Name = strings.TrimSpace(f.Name)
	return d.configure(fmt.Sprintf("adding finalizer %q", f.Name), func() error {
		switch {
		case !strings.Contains(f.Name, "/") || len(validation.IsQualifiedName(f.Name)) > 0:
			return errors.New("its Name must be a lower-case domain, a slash and up to 63 letters, digits, '-', '_' or '.', such as example.com/bucket")
		case f.Finalize == nil:
			return errors.New("it needs Finalize")
		case slices.ContainsFunc(d.finalizers, func(other selected[Finalizer[T]]) bool { return other.spec.Name == f.Name }):
			return errors.New("another finalizer has that name")
		}
		selector, err := parseSelector(f.Selector)
		if err != nil {
			return err
		}
		if err := checkUnlimited(d.watch, f.Name); err != nil {
			return err
		}
		d.finalizers = append(d.finalizers, selected[Finalizer[T]]{f, selector})
		return nil
	})
}

func (d *Dispatcher[T]) attachFinalizers(ctx context.Context, obj T) error {
	var missing []string
	for _, f := range d.finalizers {
		if !controllerutil.ContainsFinalizer(obj, f.spec.Name) && matches(ctx, obj, f.selector, f.spec.ShouldHandle) {
			missing = append(missing, f.spec.Name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if err := d.setFinalizers(ctx, obj, slices.Concat(obj.GetFinalizers(), missing)); err != nil {
		return fmt.Errorf("attaching finalizers %q: %w", missing, err)
	}
	return nil
}

// finalize runs the attached finalizers of an object that is being deleted.
func (d *Dispatcher[T]) finalize(ctx context.Context, obj T) (reconcile.Result, error) {
	var result reconcile.Result
	for _, f := range d.finalizers {
		name := f.spec.Name
		if !controllerutil.ContainsFinalizer(obj, name) {
			continue
		}
		next, err := d.call(ctx, name, opFinalize, obj, f.spec.Finalize)
		if err != nil {
			return reconcile.Result{}, fmt.Errorf("finalizer %q: %w", name, err)
		}
		result = earliest(result, next)
		if requeues(next) {
			continue
		}
		rest := slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(other string) bool { return other == name })
		if err := d.setFinalizers(ctx, obj, rest); err != nil {
			return afterFailedPatch(result, fmt.Errorf("removing finalizer %q: %w", name, err))
		}
	}
	return result, nil
}

// setFinalizers writes the list and nothing else; unsaved changes stay in obj. A merge patch replaces
// the whole list, so it is the resourceVersion that protects others' finalizers.
func (d *Dispatcher[T]) setFinalizers(ctx context.Context, obj T, finalizers []string) error {
	patched := clone(obj)
	patched.SetFinalizers(finalizers)
	patch := client.MergeFromWithOptions(obj, client.MergeFromWithOptimisticLock{})
	if err := d.cluster.GetClient().Patch(ctx, patched, patch); err != nil {
		return err
	}
	obj.SetFinalizers(finalizers)
	obj.SetResourceVersion(patched.GetResourceVersion())
	return nil
}

// afterFailedPatch ends a chain. That the cached object was out of date is routine, not an error.
func afterFailedPatch(result reconcile.Result, err error) (reconcile.Result, error) {
	switch {
	case apierrors.IsNotFound(err):
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err):
		return earliest(result, reconcile.Result{RequeueAfter: conflictRetry}), nil
	default:
		return reconcile.Result{}, err
	}
}
