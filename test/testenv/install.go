package testenv

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Overlay returns the directory of one of the shipped overlays, which are named after their binaries.
func Overlay(name string) string {
	return filepath.Join(Root(), "config", "overlays", name)
}

// Render builds the kustomization in dir. The objects are in an order in which they can be applied.
func Render(dir string) ([]*unstructured.Unstructured, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	resources, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, fmt.Errorf("rendering %s: %w", dir, err)
	}
	var objects []*unstructured.Unstructured
	for _, resource := range resources.Resources() {
		data, err := resource.MarshalJSON()
		if err != nil {
			return nil, err
		}
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON(data); err != nil {
			return nil, err
		}
		objects = append(objects, obj)
	}
	return objects, nil
}

// Install applies an overlay's namespace, RBAC and ring, and returns the path of a kubeconfig for its
// service account. It may be called again, which brings back what a test deleted.
func (c *Cluster) Install(overlay string) (kubeconfig string, err error) {
	return c.InstallFrom(Overlay(overlay))
}

// InstallFrom is Install for the overlay in any directory.
func (c *Cluster) InstallFrom(overlay string) (kubeconfig string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	objects, err := Render(overlay)
	if err != nil {
		return "", err
	}
	// The ring goes last, so that a running sharder never meets it without its rights.
	if err := c.applyKinds(ctx, objects, "Namespace", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"); err != nil {
		return "", err
	}
	if err := c.AggregateRoles(ctx); err != nil {
		return "", err
	}
	if err := c.applyKinds(ctx, objects, "ControllerRing"); err != nil {
		return "", err
	}
	for _, obj := range objects {
		if obj.GetKind() == "ServiceAccount" {
			return c.kubeconfigFor(ctx, client.ObjectKeyFromObject(obj))
		}
	}
	return "", fmt.Errorf("overlay %s has no service account", overlay)
}

// Tenant makes a service account whose only rights are in its namespace: those that Kubebuilder's Role for leader
// election gives on Leases and Events, and these. It returns the path of its kubeconfig.
func (c *Cluster) Tenant(ctx context.Context, namespace string, more ...rbacv1.PolicyRule) (kubeconfig string, _ error) {
	name := metav1.ObjectMeta{Namespace: namespace, Name: "tenant-" + namespace}
	for _, obj := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
		&corev1.ServiceAccount{ObjectMeta: name},
		&rbacv1.Role{ObjectMeta: name, Rules: append(more,
			rbacv1.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get", "list", "watch", "create", "update", "patch", "delete"}},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
		)},
		&rbacv1.RoleBinding{
			ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name.Name}},
		},
	} {
		if err := c.Client.Create(ctx, obj); client.IgnoreAlreadyExists(err) != nil {
			return "", err
		}
	}
	return c.kubeconfigFor(ctx, client.ObjectKey{Namespace: namespace, Name: name.Name})
}

// WithoutCRDs is for Start.
func WithoutCRDs(env *envtest.Environment) { env.CRDDirectoryPaths = nil }

func (c *Cluster) applyKinds(ctx context.Context, objects []*unstructured.Unstructured, kinds ...string) error {
	for _, obj := range objects {
		if !slices.Contains(kinds, obj.GetKind()) {
			continue
		}
		if err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("testenv"), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	return nil
}

// AggregateRoles fills in the aggregated ClusterRoles once, as kube-controller-manager does all the
// time. Call it after changing a ClusterRole that grants the sharder a ring's resources.
func (c *Cluster) AggregateRoles(ctx context.Context) error {
	var roles rbacv1.ClusterRoleList
	if err := c.Client.List(ctx, &roles); err != nil {
		return err
	}
	for _, role := range roles.Items {
		if role.AggregationRule == nil {
			continue
		}
		patch := client.MergeFrom(role.DeepCopy())
		role.Rules = nil
		for _, term := range role.AggregationRule.ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&term)
			if err != nil {
				return err
			}
			var parts rbacv1.ClusterRoleList
			if err := c.Client.List(ctx, &parts, client.MatchingLabelsSelector{Selector: selector}); err != nil {
				return err
			}
			for _, part := range parts.Items {
				role.Rules = append(role.Rules, part.Rules...)
			}
		}
		if err := c.Client.Patch(ctx, &role, patch); err != nil {
			return fmt.Errorf("aggregating ClusterRole %s: %w", role.Name, err)
		}
	}
	return nil
}

func (c *Cluster) kubeconfigFor(ctx context.Context, key client.ObjectKey) (string, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 60 * 60))}}
	if err := c.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return "", fmt.Errorf("getting a token for service account %s: %w", key, err)
	}
	path := filepath.Join(c.Dir, key.Name+".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"testenv": {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"testenv": {Token: request.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"testenv": {Cluster: "testenv", AuthInfo: "testenv", Namespace: key.Namespace}},
		CurrentContext: "testenv",
	}, path)
}
