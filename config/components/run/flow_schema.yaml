# Keeps the renewals of Leases from queueing in the API server behind the shards' own writes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: ringshard.run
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
        name: from-the-deployment
        namespace: default
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: ["*"]
      verbs: [get, create, update]
    - apiGroups: [ringshard.dev]
      resources: [controllerrings, ringassignments]
      clusterScope: true
      verbs: [list, watch]
