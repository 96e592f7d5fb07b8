# Needs the Prometheus Operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ringshard-system
resources:
- scraping.yaml
- alerts.yaml
configMapGenerator:
- name: ringshard-dashboard
  files:
  - ringshard.json=dashboard.json
  options:
    disableNameSuffixHash: true
    labels:
      grafana_dashboard: "1"
