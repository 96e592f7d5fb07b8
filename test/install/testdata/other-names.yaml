apiVersion: v1
kind: Namespace
metadata: {name: brewery}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: brewing, namespace: brewery}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: brewer
  namespace: brewery
  labels: {control-plane: controller-manager}
spec:
  selector:
    matchLabels: {app: brewer}
  template:
    metadata:
      labels: {app: brewer}
    spec:
      serviceAccountName: brewing
      containers:
      - {name: operator, image: brewer}
      - {name: manager, image: sidecar}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: database, namespace: brewery}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      serviceAccountName: default
      containers:
      - {name: database, image: database}
