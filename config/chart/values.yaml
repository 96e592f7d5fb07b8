image:
  repository: localhost/ringshard/sharder
  # Empty is the chart's appVersion. Pin a digest as TAG@sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica serves the webhook, and one leads.
replicas: 2

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  # No CPU limit: a throttled process renews its Lease and answers admissions late.
  limits:
    memory: 512Mi

# More of the sharder's flags, such as --label-rate=100.
extraArgs: []

# More variables, as in a container's env.
extraEnv: []

# On every object, and on the pods.
commonLabels: {}
podAnnotations: {}
podLabels: {}

# Each field replaces that of the default, which passes the restricted profile.
podSecurityContext: {}
securityContext: {}

serviceAccount:
  create: true
  # With another name, change it also in the RoleBinding ringshard:failover of each operator.
  name: ringshard-controller-manager
  annotations: {}

crds:
  # Turn this off if something else installs and upgrades them.
  install: true

# Rings with cache Share need the sharder to write MutatingWebhookConfigurations. Turn this off if all are Whole.
share: true

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# These replace the default, which prefers a node for each replica.
topologySpreadConstraints: []

# For an API server that cannot reach pods, such as a managed one beside an overlay network. Each replica
# then needs a node of its own with the three ports free, and a namespace that admits privileged pods.
hostNetwork: false
ports:
  webhook: 9443
  metrics: 8443
  probes: 8081

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # Put on all of these, for a Prometheus that selects by label.
  labels: {}
