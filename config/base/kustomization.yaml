# What every Ringshard binary needs. An overlay adds a namespace, a name prefix, an image and rights.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- service_account.yaml
- deployment.yaml
- disruption_budget.yaml
- metrics.yaml
labels:
- pairs:
    app.kubernetes.io/part-of: ringshard
  includeTemplates: true
