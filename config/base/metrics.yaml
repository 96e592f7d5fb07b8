apiVersion: v1
kind: Service
metadata:
  name: metrics
  namespace: system
  labels:
    app.kubernetes.io/component: metrics
spec:
  selector:
    control-plane: controller-manager
  ports:
  - name: metrics
    port: 8443
    targetPort: metrics
---
# The metrics endpoint asks the API server who is calling, and whether they may.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: metrics-auth
rules:
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: metrics-auth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: metrics-auth
subjects:
- kind: ServiceAccount
  name: controller-manager
  namespace: system
