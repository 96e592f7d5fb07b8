apiVersion: v1
kind: Service
metadata:
  name: webhook
  namespace: system
spec:
  selector:
    control-plane: controller-manager
  ports:
  - name: webhook
    port: 443
    targetPort: webhook
