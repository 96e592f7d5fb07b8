# Stakater's Reloader, unmodified, as three shards: see docs/run.md.
# The ring stands apart from controller/, whose namespace it must not get.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- controller
- ring.yaml
