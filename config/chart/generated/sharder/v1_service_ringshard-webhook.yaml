apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: sharder
  name: ringshard-webhook
  namespace: ringshard-system
spec:
  ports:
  - name: webhook
    port: 443
    targetPort: webhook
  selector:
    app.kubernetes.io/name: sharder
    control-plane: controller-manager
