# The ring stands apart from controller/, whose name prefix and namespace it must not get.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- controller
- ring.yaml
