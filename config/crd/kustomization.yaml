apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/ringshard.dev_controllerrings.yaml
- bases/ringshard.dev_ringassignments.yaml
# +kubebuilder:scaffold:crdkustomizeresource
