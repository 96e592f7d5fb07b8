package checker

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Mirror returns the data that the ConfigMap of a Secret must have: the Secret's own, as text.
func Mirror(secret *corev1.Secret) map[string]string {
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

// CheckFinal judges what a controller has left once all is quiet. Each Secret must control a
// ConfigMap of the same name with its Mirror, and there must be no other ConfigMap.
func CheckFinal(secrets []corev1.Secret, configMaps []corev1.ConfigMap) []Violation {
	var report Report
	unclaimed := map[string]*corev1.ConfigMap{}
	for i, configMap := range configMaps {
		unclaimed[configMap.Namespace+"/"+configMap.Name] = &configMaps[i]
	}
	for _, secret := range secrets {
		key := secret.Namespace + "/" + secret.Name
		switch child := unclaimed[key]; {
		case secret.DeletionTimestamp != nil:
			report.add(WrongAtEnd, "Secret/"+key, "its deletion waits for %v", secret.Finalizers)
		case child == nil:
			report.add(WrongAtEnd, "Secret/"+key, "it has no ConfigMap")
		case !metav1.IsControlledBy(child, &secret):
			report.add(WrongAtEnd, "Secret/"+key, "it does not control its ConfigMap")
		case !maps.Equal(child.Data, Mirror(&secret)):
			report.add(WrongAtEnd, "Secret/"+key, "its ConfigMap has %v, not %v", child.Data, Mirror(&secret))
		}
		delete(unclaimed, key)
	}
	for _, configMap := range configMaps {
		if key := configMap.Namespace + "/" + configMap.Name; unclaimed[key] != nil {
			report.add(WrongAtEnd, "ConfigMap/"+key, "its Secret is gone")
		}
	}
	return report.Violations
}
