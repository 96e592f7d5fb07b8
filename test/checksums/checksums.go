// Package checksums makes work for the checksum controller, and checks its results independently.
package checksums

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SecretName returns the name of the ith Secret that Create makes.
func SecretName(i int) string { return fmt.Sprintf("secret-%06d", i) }

// ConfigMapOf returns an empty ConfigMap with the name of the Secret's checksums.
func ConfigMapOf(namespace, secret string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "checksums-" + secret}}
}

// Payload returns 1 KiB of new random data for a Secret.
func Payload() map[string][]byte {
	data := make([]byte, 1024)
	_, _ = rand.Read(data) // It never fails.
	return map[string][]byte{"payload": data}
}

// Create makes count Secrets in the namespace, and the namespace if need be.
func Create(ctx context.Context, c client.Client, namespace string, count int) error {
	if err := c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			return c.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: SecretName(i)},
				Data:       Payload(),
			})
		})
	}
	return group.Wait()
}

// Verify returns an error unless the namespace has count Secrets, each of which controls a
// ConfigMap with its checksums.
func Verify(ctx context.Context, c client.Reader, namespace string, count int) error {
	secrets, configMaps := &corev1.SecretList{}, &corev1.ConfigMapList{}
	if err := c.List(ctx, configMaps, client.InNamespace(namespace)); err != nil {
		return err
	}
	if len(configMaps.Items) < count {
		return fmt.Errorf("only %d of %d ConfigMaps exist", len(configMaps.Items), count)
	}
	if err := c.List(ctx, secrets, client.InNamespace(namespace)); err != nil {
		return err
	}
	if len(secrets.Items) != count {
		return fmt.Errorf("there are %d Secrets, not %d", len(secrets.Items), count)
	}
	byName := map[string]*corev1.ConfigMap{}
	for i := range configMaps.Items {
		byName[configMaps.Items[i].Name] = &configMaps.Items[i]
	}
	for _, secret := range secrets.Items {
		want := map[string]string{}
		for key, value := range secret.Data {
			sum := sha256.Sum256(value)
			want[key] = hex.EncodeToString(sum[:])
		}
		switch got := byName[ConfigMapOf(namespace, secret.Name).Name]; {
		case got == nil:
			return fmt.Errorf("secret %s has no ConfigMap", secret.Name)
		case !metav1.IsControlledBy(got, &secret):
			return fmt.Errorf("secret %s does not control its ConfigMap", secret.Name)
		case !maps.Equal(got.Data, want):
			return fmt.Errorf("the checksums of Secret %s are %v, not %v", secret.Name, got.Data, want)
		}
	}
	return nil
}
