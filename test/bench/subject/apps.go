package subject

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// AppLabel names the App of a Pod.
const AppLabel = "app.kubernetes.io/instance"

// AppKind is that of App.
var AppKind = schema.GroupVersionKind{Group: "bench.ringshard.dev", Version: "v1", Kind: "App"}

// App is a custom resource of a few KB.
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              corev1.PodTemplateSpec `json:"spec"`
}

// AppList is a list of them.
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []App `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (a *App) DeepCopyObject() runtime.Object {
	return &App{a.TypeMeta, *a.DeepCopy(), *a.Spec.DeepCopy()}
}

// DeepCopyObject implements runtime.Object.
func (l *AppList) DeepCopyObject() runtime.Object {
	copied := &AppList{l.TypeMeta, *l.DeepCopy(), slices.Clone(l.Items)}
	for i := range l.Items {
		copied.Items[i] = *l.Items[i].DeepCopyObject().(*App)
	}
	return copied
}

// AddApps registers the two.
func AddApps(to *runtime.Scheme) {
	to.AddKnownTypes(AppKind.GroupVersion(), &App{}, &AppList{})
	metav1.AddToGroupVersion(to, AppKind.GroupVersion())
}

// watchApps adds a controller that reads an App, its Deployment and its Pod. It writes nothing, so that
// several can run side by side, and reading is as large a part of its work as it can be.
func watchApps(mgr ctrl.Manager, record *recorder) error {
	AddApps(mgr.GetScheme())
	c := mgr.GetClient()
	err := mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.Pod{}, "app", func(pod client.Object) []string {
		return []string{pod.GetLabels()[AppLabel]}
	})
	return errors.Join(err, ctrl.NewControllerManagedBy(mgr).For(&App{}).Owns(&appsv1.Deployment{}).
		Watches(&corev1.Secret{}, handler.Funcs{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, pod client.Object) []ctrl.Request {
			return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: pod.GetLabels()[AppLabel]}}}
		})).
		Complete(appReconciler{c, record}))
}

type appReconciler struct {
	client.Reader
	record *recorder
}

func (r appReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	r.record.reconciled(req.Name, time.Time{})
	pods := &corev1.PodList{}
	err := errors.Join(r.Get(ctx, req.NamespacedName, &App{}), r.Get(ctx, req.NamespacedName, &appsv1.Deployment{}),
		r.List(ctx, pods, client.InNamespace(req.Namespace), client.MatchingFields{"app": req.Name}))
	if err == nil && len(pods.Items) != 1 {
		err = fmt.Errorf("the App has %d Pods", len(pods.Items))
	}
	return ctrl.Result{}, err
}
