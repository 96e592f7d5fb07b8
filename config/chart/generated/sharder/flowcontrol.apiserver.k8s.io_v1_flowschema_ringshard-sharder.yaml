apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  labels:
    app.kubernetes.io/name: sharder
  name: ringshard-sharder
  namespace: ringshard-system
spec:
  distinguisherMethod:
    type: ByUser
  matchingPrecedence: 200
  priorityLevelConfiguration:
    name: leader-election
  rules:
  - resourceRules:
    - apiGroups:
      - coordination.k8s.io
      namespaces:
      - '*'
      resources:
      - leases
      verbs:
      - get
      - create
      - update
      - patch
      - delete
    - apiGroups:
      - ringshard.dev
      clusterScope: true
      resources:
      - controllerrings
      - ringassignments
      verbs:
      - get
      - create
      - update
    subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: ringshard-controller-manager
        namespace: ringshard-system
