# values_deployment.yaml has what these change.
image: {repository: "registry.example.com:5000/sharder", tag: "1.10", pullPolicy: Always}
imagePullSecrets: [{name: pull}]
replicas: 3
resources:
  requests: {cpu: 1}
  limits: {memory: null, cpu: 2}
extraArgs: [--label-rate=100]
extraEnv: [{name: GOMEMLIMIT, value: 400MiB}]
commonLabels: {owner: me, app.kubernetes.io/name: would-break-the-selector}
podSecurityContext: {runAsUser: 1000}
securityContext: {readOnlyRootFilesystem: false}
serviceAccount: {name: mine, annotations: {role: cloud}}
podAnnotations: {note: "{{ text }}"}
podLabels: {team: platform, control-plane: would-break-the-selector}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]
priorityClassName: high
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
hostNetwork: true
# Two ports change places.
ports: {webhook: 8443, metrics: 9443, probes: 18081}
monitoring:
  dashboard: true
  labels: {release: prometheus}
