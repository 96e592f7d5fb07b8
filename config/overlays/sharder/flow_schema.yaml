# Keeps hand-overs and the sharder's own Lease from queueing in the API server behind controllers' writes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sharder
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 200
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: controller-manager
        namespace: system
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: ["*"]
      verbs: [get, create, update, patch, delete]
    - apiGroups: [ringshard.dev]
      resources: [controllerrings, ringassignments]
      clusterScope: true
      verbs: [get, create, update]
