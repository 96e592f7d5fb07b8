package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Handler is one concern of a type. It needs a name and at least one of Reconcile, Delete and ObjectLeft.
type Handler[T client.Object] struct {
	// Name identifies the handler in errors, logs and metrics. It is unique in its dispatcher.
	Name string
	// Selector is a label selector as kubectl takes it. Empty or blank matches everything.
	Selector string
	// ShouldHandle is any further test, made after Selector has matched. Nil means true.
	ShouldHandle func(ctx context.Context, obj T) bool

	// Reconcile works on an object that exists and is not being deleted. The next handler gets obj as
	// this one leaves it. The dispatcher saves no change: write with a client.
	Reconcile func(ctx context.Context, obj T) (reconcile.Result, error)
	// Delete gets the last known state of an object that is gone. After an error all matching
	// handlers' Delete is tried again, unless the error is a [reconcile.TerminalError].
	Delete func(ctx context.Context, obj T) error
	// ObjectLeft drops what the handler keeps in this process for an object that still exists, but has
	// left the shard or the watch. It is called whether or not the handler matched the object.
	ObjectLeft func(ctx context.Context, req reconcile.Request)
}

// AddHandler appends a handler. Handlers run in the order in which they were added.
func (d *Dispatcher[T]) AddHandler(h Handler[T]) error {
	h.Name = strings.TrimSpace(h.Name)
	return d.configure(fmt.Sprintf("adding handler %q", h.Name), func() error {
		switch {
		case h.Name == "":
			return errors.New("it needs a Name")
		case h.Reconcile == nil && h.Delete == nil && h.ObjectLeft == nil:
			return errors.New("it needs Reconcile, Delete or ObjectLeft")
		case slices.ContainsFunc(d.handlers, func(other selected[Handler[T]]) bool { return other.spec.Name == h.Name }):
			return errors.New("another handler has that name")
		}
		selector, err := parseSelector(h.Selector)
		if err != nil {
			return err
		}
		if err := checkVisible(d.watch, h.Name, selector); err != nil {
			return err
		}
		d.handlers = append(d.handlers, selected[Handler[T]]{h, selector})
		return nil
	})
}

// handle runs the chain for a live object.
func (d *Dispatcher[T]) handle(ctx context.Context, obj T) (reconcile.Result, error) {
	var result reconcile.Result
	if err := d.attachFinalizers(ctx, obj); err != nil {
		return afterFailedPatch(result, err)
	}
	matched := false
	for _, h := range d.handlers {
		if h.spec.Reconcile == nil || !matches(ctx, obj, h.selector, h.spec.ShouldHandle) {
			continue
		}
		matched = true
		next, err := d.call(ctx, h.spec.Name, opReconcile, obj, h.spec.Reconcile)
		if err != nil {
			return reconcile.Result{}, fmt.Errorf("handler %q: %w", h.spec.Name, err)
		}
		result = earliest(result, next)
		// A write's response can bring news of a deletion, after which no finalizer can be attached.
		if obj.GetDeletionTimestamp() != nil {
			return result, nil
		}
		// The handler may have made a finalizer match, and the next may create what that cleans up.
		if err := d.attachFinalizers(ctx, obj); err != nil {
			return afterFailedPatch(result, err)
		}
	}
	if !matched {
		d.noMatch(ctx, opReconcile)
	}
	return result, nil
}

// handleDeleted runs the chain for an object that is gone.
func (d *Dispatcher[T]) handleDeleted(ctx context.Context, obj T) error {
	matched := false
	for _, h := range d.handlers {
		if h.spec.Delete == nil || !matches(ctx, obj, h.selector, h.spec.ShouldHandle) {
			continue
		}
		matched = true
		_, err := d.call(ctx, h.spec.Name, opDelete, obj, func(ctx context.Context, obj T) (reconcile.Result, error) {
			return reconcile.Result{}, h.spec.Delete(ctx, obj)
		})
		if err != nil {
			return fmt.Errorf("handler %q, after the deletion: %w", h.spec.Name, err)
		}
	}
	if !matched {
		d.noMatch(ctx, opDelete)
	}
	return nil
}

func (d *Dispatcher[T]) notifyLeft(ctx context.Context, req reconcile.Request) {
	for _, h := range d.handlers {
		if h.spec.ObjectLeft != nil {
			h.spec.ObjectLeft(ctx, req)
		}
	}
}

func (d *Dispatcher[T]) noMatch(ctx context.Context, operation string) {
	unmatched.WithLabelValues(d.kind, operation).Inc()
	log.FromContext(ctx).V(1).Info("No handler matches", "operation", operation)
}

func matches[T client.Object](ctx context.Context, obj T, selector labels.Selector, should func(context.Context, T) bool) bool {
	return selector.Matches(labels.Set(obj.GetLabels())) && (should == nil || should(ctx, obj))
}
