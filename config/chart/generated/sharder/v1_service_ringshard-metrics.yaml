apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: sharder
    app.kubernetes.io/part-of: ringshard
  name: ringshard-metrics
  namespace: ringshard-system
spec:
  ports:
  - name: metrics
    port: 8443
    targetPort: metrics
  selector:
    app.kubernetes.io/name: sharder
    control-plane: controller-manager
