# The sharder's rights. role.yaml is generated from the +kubebuilder:rbac markers in internal/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- role.yaml
- role_binding.yaml
- rings.yaml
- share.yaml
- readers.yaml
