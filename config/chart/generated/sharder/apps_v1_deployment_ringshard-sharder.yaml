apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: sharder
    app.kubernetes.io/part-of: ringshard
    control-plane: controller-manager
  name: ringshard-sharder
  namespace: ringshard-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: sharder
      control-plane: controller-manager
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sharder
        app.kubernetes.io/part-of: ringshard
        control-plane: controller-manager
    spec:
      containers:
      - args:
        - --metrics-bind-address=:8443
        - --metrics-secure
        - --health-probe-bind-address=:8081
        - --namespace=$(POD_NAMESPACE)
        - --leader-elect
        - --webhook-bind-address=:9443
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        image: localhost/ringshard/sharder:dev
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            sleep:
              seconds: 5
        livenessProbe:
          httpGet:
            path: /healthz
            port: probes
          periodSeconds: 20
          timeoutSeconds: 5
        name: manager
        ports:
        - containerPort: 8443
          name: metrics
        - containerPort: 8081
          name: probes
        - containerPort: 9443
          name: webhook
        readinessProbe:
          httpGet:
            path: /readyz
            port: probes
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: ringshard-controller-manager
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: sharder
            control-plane: controller-manager
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
