package labels_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// adopting finds its child by List, adopts it, and makes one only if there is none.
func adopting(kind client.Object, newList func() client.ObjectList) operator {
	return operator{owns: kind, reconcile: func(ctx context.Context, c client.Client, secret *corev1.Secret) error {
		list := newList()
		if err := c.List(ctx, list, client.MatchingLabels{"app": secret.Name}); err != nil {
			return err
		}
		children, err := meta.ExtractList(list)
		if err != nil {
			return err
		}
		child := append(children, kind.DeepCopyObject())[0].(client.Object)
		if metav1.IsControlledBy(child, secret) {
			return nil
		}
		child.SetNamespace(secret.Namespace)
		if err := controllerutil.SetControllerReference(secret, child, c.Scheme()); err != nil || len(children) > 0 {
			return errors.Join(err, c.Update(ctx, child))
		}
		child.SetGenerateName("duplicate-")
		child.SetLabels(map[string]string{"app": secret.Name})
		return c.Create(ctx, child)
	}}
}

var _ = Describe("A child", func() {
	const count = 20

	DescribeTable("that is restored before its owner, with no owner reference, is adopted", func(labelled bool) {
		all := everyProgram(controlling(secrets, configMaps))
		if !labelled {
			all = all[:2] // One selector for all types cannot match an object with no label.
		}
		applyRings(all...)
		for _, w := range all {
			for i := range count {
				child := &corev1.ConfigMap{ObjectMeta: w.meta(fmt.Sprint("app-", i))}
				if child.Labels = map[string]string{"app": child.Name}; labelled {
					child.Labels[w.label()] = w.partitionOf(child.Name)
				}
				create(child)
			}
		}
		replicas := map[*world]*running{}
		for _, w := range all {
			replicas[w] = w.start(w.program, adopting(&corev1.ConfigMap{}, func() client.ObjectList { return &corev1.ConfigMapList{} }))
			w.createSecrets(count)
		}
		for _, w := range all {
			Eventually(replicas[w].reconciled).Should(Equal(count), w.String())
			Expect(w.list(configMaps)).To(And(HaveLen(count), HaveEach(HaveField("OwnerReferences", HaveLen(1)))), w.String())
		}
	}, Entry("with its label", true), Entry("without", false))

	It("whose owner is not its controller is repaired", func() {
		all := everyProgram(controlling(secrets, configMaps))
		applyRings(all...)
		for _, w := range all {
			w.start(w.program, operator{
				owns: &corev1.ConfigMap{}, ownsOptions: []builder.OwnsOption{builder.MatchEveryOwner},
				reconcile: func(ctx context.Context, c client.Client, secret *corev1.Secret) error {
					child := &corev1.ConfigMap{ObjectMeta: w.meta(secret.Name)}
					_, err := controllerutil.CreateOrUpdate(ctx, c, child, func() error { return controllerutil.SetOwnerReference(secret, child, c.Scheme()) })
					return client.IgnoreAlreadyExists(err)
				},
			})
			w.createSecrets(count)
		}
		for _, w := range all {
			w.awaitCount(configMaps, count)
		}
		awaitRest()
		for _, w := range all {
			Expect(api.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(w.name))).To(Succeed())
			w.awaitCount(configMaps, count)
		}
	})

	It("that is a Job with no labels gets those of its template", func() {
		all := everyProgram(controlling(secrets, jobs))
		applyRings(all...)
		for _, w := range all {
			w.start(w.program, operator{owns: &batchv1.Job{}, reconcile: func(ctx context.Context, c client.Client, secret *corev1.Secret) error {
				job := &batchv1.Job{ObjectMeta: w.meta(secret.Name)}
				job.Spec.Template.Labels, job.Spec.Template.Spec = map[string]string{"task": "backup"}, podSpec()
				job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
				return errors.Join(controllerutil.SetControllerReference(secret, job, c.Scheme()), client.IgnoreAlreadyExists(c.Create(ctx, job)))
			}})
			w.createSecrets(1)
		}
		all[0].awaitCount(jobs, 1)
		plain := slices.Collect(maps.Keys(all[0].list(jobs)[0].Labels))
		Expect(plain).To(ContainElements("task", batchv1.JobNameLabel))
		for _, w := range all[1:] {
			w.awaitCount(jobs, 1)
			Eventually(func() []string { return slices.Collect(maps.Keys(w.list(jobs)[0].Labels)) }).Should(ConsistOf(append(plain, w.label())), w.String())
		}
	})

	It("that is a Role, which the sharder may not patch, is found and repaired", func() {
		all := everyProgram(controlling(secrets, roles))[:2]
		role := &rbacv1.Role{Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"delete"}}}}
		op := adopting(role, func() client.ObjectList { return &rbacv1.RoleList{} })
		for _, w := range all {
			w.createSecrets(count)
			for _, secret := range w.list(secrets) {
				Expect(op.reconcile(ctx, client.NewNamespacedClient(api, w.name), &corev1.Secret{ObjectMeta: secret.ObjectMeta})).To(Succeed())
			}
		}
		applyRings(all...)
		for _, w := range all {
			before := w.list(roles)
			Eventually(w.start(w.program, op).reconciled).Should(Equal(count), w.String())
			Expect(w.list(roles)).To(Equal(before), w.String())
			if w.program != unsharded {
				Expect(w.ready()).To(HaveField("Message", ContainSubstring("roles.rbac.authorization.k8s.io cannot be labelled")))
			}
			Expect(api.Delete(ctx, &rbacv1.Role{ObjectMeta: w.meta(before[0].Name)})).To(Succeed())
			w.awaitCount(roles, count)
		}
		awaitRest()
	})
})
