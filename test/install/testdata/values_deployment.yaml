metadata:
  namespace: "123"
  labels: {owner: me}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      annotations: {note: "{{ text }}"}
      labels: {team: platform, owner: me}
    spec:
      serviceAccountName: mine
      securityContext: {runAsUser: 1000}
      imagePullSecrets: [{name: pull}]
      nodeSelector: {pool: system}
      tolerations: [{operator: Exists}]
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]
      priorityClassName: high
      topologySpreadConstraints:
      - {topologyKey: zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule, labelSelector: null, matchLabelKeys: null}
      hostNetwork: true
      containers:
      - image: registry.example.com:5000/sharder:1.10
        imagePullPolicy: Always
        args:
        - --metrics-bind-address=:9443
        - --metrics-secure
        - --health-probe-bind-address=:18081
        - --namespace=$(POD_NAMESPACE)
        - --leader-elect
        - --webhook-bind-address=:8443
        - --label-rate=100
        env: [{name: POD_NAMESPACE}, {name: GOMEMLIMIT, value: 400MiB}]
        securityContext: {readOnlyRootFilesystem: false}
        ports: [{containerPort: 9443}, {containerPort: 18081}, {containerPort: 8443}]
        resources:
          requests: {cpu: 1}
          limits: {cpu: 2}
