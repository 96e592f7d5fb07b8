package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ringshard/ringshard/test/bench/subject"
)

const templates = 50

var words = strings.Fields(`account agent api audit auth backend backup batch billing broker bucket cache catalog cluster config
	cron data debug edge event export feed gateway graph health host image index ingest key ledger level limit log mail media
	metric mode node order path payment pool port proxy queue region replica report retry route search session store sync tenant
	timeout token trace user vault web worker zone`)

func (b *bench) installApps() {
	subject.AddApps(b.cluster.Client.Scheme())
	must(envtest.InstallCRDs(b.cluster.Config, envtest.CRDInstallOptions{MaxTime: patience, CRDs: []*apiextensionsv1.CustomResourceDefinition{{
		ObjectMeta: metav1.ObjectMeta{Name: "apps." + subject.AppKind.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: subject.AppKind.Group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "apps", Kind: subject.AppKind.Kind},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: subject.AppKind.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			}},
		},
	}}}))
}

func appName(i int) string { return fmt.Sprintf("app-%06d", i) }

// podTemplate differs from the other templates in its shape and its words, and from the other Apps in a few values.
func podTemplate(i int) corev1.PodTemplateSpec {
	random := mathrand.New(mathrand.NewPCG(uint64(i%templates), 0))
	phrase := func(between string) string {
		return words[random.IntN(len(words))] + between + words[random.IntN(len(words))] + between + strconv.Itoa(random.IntN(1000))
	}
	t := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{subject.AppLabel: appName(i), "app.kubernetes.io/name": phrase("-"), "team": phrase("-")},
		Annotations: map[string]string{"checksum/config": rand.Text(), "example.com/" + phrase("-"): phrase(" ")},
	}}
	for range 1 + random.IntN(3) {
		c := corev1.Container{
			Name: phrase("-"), Image: fmt.Sprintf("example.com/%s@sha256:%016x%016x%016x%016x", phrase("/"), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()),
			Args:  []string{"--" + phrase("-"), "--" + phrase("="), "--name=" + appName(i)},
			Ports: []corev1.ContainerPort{{ContainerPort: 1024 + random.Int32N(9000)}},
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: *resource.NewMilliQuantity(1+random.Int64N(900), resource.DecimalSI), corev1.ResourceMemory: *resource.NewQuantity((1+random.Int64N(900))<<20, resource.BinarySI),
			}},
			VolumeMounts: []corev1.VolumeMount{{Name: phrase("-"), MountPath: "/" + phrase("/")}},
		}
		for range 5 + random.IntN(12) {
			c.Env = append(c.Env, corev1.EnvVar{Name: strings.ToUpper(phrase("_")), Value: phrase(".")})
		}
		t.Spec.Containers = append(t.Spec.Containers, c)
		t.Spec.Volumes = append(t.Spec.Volumes, corev1.Volume{Name: c.VolumeMounts[0].Name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: appName(i)}}})
	}
	return t
}

// createApp makes an App, its Deployment and its running Pod.
func (b *bench) createApp(ctx context.Context, namespace string, i int) error {
	api, t := b.cluster.Client, podTemplate(i)
	named := metav1.ObjectMeta{Namespace: namespace, Name: appName(i), Labels: maps.Clone(t.Labels)}
	app := &subject.App{ObjectMeta: *named.DeepCopy(), Spec: *t.DeepCopy()}
	if err := api.Create(ctx, app); err != nil {
		return err
	}
	named.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(app, subject.AppKind)}
	if err := api.Create(ctx, &appsv1.Deployment{ObjectMeta: named, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: t.Labels}, Template: *t.DeepCopy()}}); err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}
	pod.Namespace, pod.Name = namespace, named.Name
	if err := api.Create(ctx, pod); err != nil {
		return err
	}
	now := metav1.Now()
	pod.Status.Phase, pod.Status.StartTime, pod.Status.PodIP = corev1.PodRunning, &now, fmt.Sprintf("10.1.%d.%d", i/250%250, i%250+1)
	for _, condition := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, c := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: c.Image, ContainerID: "containerd://" + rand.Text() + rand.Text(), Ready: true,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	return api.Status().Update(ctx, pod)
}

// updateApps annotates random Apps, Deployments and Pods in turn.
func (b *bench) updateApps(apps, updates int) {
	b.each(0, updates, func(ctx context.Context, i int) error {
		obj := []client.Object{&subject.App{}, &appsv1.Deployment{}, &corev1.Pod{}}[i%3]
		obj.SetNamespace(appsNamespace)
		obj.SetName(appName(mathrand.IntN(apps)))
		return b.cluster.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"note":%q}}}`, rand.Text())))
	})
}
