apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    app.kubernetes.io/name: sharder
  name: ringassignments.ringshard.dev
spec:
  group: ringshard.dev
  names:
    categories:
    - ringshard
    kind: RingAssignment
    listKind: RingAssignmentList
    plural: ringassignments
    singular: ringassignment
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.partitions
      name: Partitions
      type: integer
    - jsonPath: .spec.cache
      name: Cache
      type: string
    - jsonPath: .metadata.generation
      name: Generation
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RingAssignment says which shard holds which partitions of the ControllerRing of the same name.
          Only the sharder writes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec is the table.
            properties:
              accounted:
                description: accounted are the partitions whose earlier owners wrote
                  nothing later than written says.
                maxLength: 4096
                pattern: ^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$
                type: string
              cache:
                default: Share
                description: |-
                  cache is the mode that the shards work in. It follows the ring's, and changes only while no
                  row has a partition.
                enum:
                - Share
                - Whole
                type: string
              leaseNamespace:
                description: leaseNamespace is where the Leases of the rows are.
                maxLength: 63
                type: string
              namespaces:
                description: namespaces are those that are in a pool or on their way
                  to one. All others belong to the shards that are in no pool.
                items:
                  description: NamespaceAssignment gives some namespaces to the shards
                    of one pool.
                  properties:
                    names:
                      description: names are the namespaces, with commas.
                      maxLength: 64000
                      type: string
                    pool:
                      description: pool is the selector of the pool. Unset means the
                        shards that are in none.
                      maxLength: 4096
                      type: string
                    releasingSince:
                      description: releasingSince is the generation of the table that
                        asked those shards to give them up, if one has.
                      format: int64
                      minimum: 0
                      type: integer
                  required:
                  - names
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              namespacesSince:
                description: namespacesSince is the generation of the table in which
                  a namespace last changed pools.
                format: int64
                minimum: 0
                type: integer
              namespacesUnaccounted:
                description: namespacesUnaccounted is the last generation in which
                  one did so and written may not cover what its old pool wrote.
                format: int64
                minimum: 0
                type: integer
              partitionBy:
                description: partitionBy is the ring's unit of partitioning.
                enum:
                - Object
                - Namespace
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              partitions:
                description: partitions is the ring's number of partitions.
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              ringUID:
                description: ringUID is the UID of the ControllerRing that this table
                  belongs to.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: is immutable
                  rule: self == oldSelf
              settling:
                description: |-
                  settling is true from the table's creation until no shard can still be working under an
                  earlier table. Until then the table grants nothing.
                type: boolean
              shards:
                description: shards has one row for each membership.
                items:
                  description: ShardAssignment is one membership's row in the table.
                  properties:
                    granted:
                      description: granted are the partitions that the shard may work
                        on, such as "0-340,700".
                      maxLength: 4096
                      pattern: ^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$
                      type: string
                    incoming:
                      description: incoming are the partitions that move to the shard
                        for their load, and are not granted to it yet.
                      maxLength: 4096
                      pattern: ^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$
                      type: string
                    leaseDurationSeconds:
                      description: leaseDurationSeconds is how long the row's partitions
                        must wait if the Lease goes missing.
                      format: int32
                      maximum: 120
                      minimum: 1
                      type: integer
                    leaseUID:
                      description: leaseUID identifies the membership. A shard obeys
                        only the row with its own Lease's UID.
                      maxLength: 64
                      type: string
                    name:
                      description: name is the shard's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    offered:
                      description: |-
                        offered are those of releasing that the shard may decline to give up. The ones that it reports as
                        pinned are granted to it again.
                      maxLength: 4096
                      pattern: ^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$
                      type: string
                    pool:
                      description: pool is the selector of the shard's pool. The rows
                        of each pool, and those of none, divide all partitions among
                        themselves.
                      maxLength: 4096
                      type: string
                    releasing:
                      description: releasing are the partitions that were revoked,
                        and that the shard has not yet reported free.
                      maxLength: 4096
                      pattern: ^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$
                      type: string
                    releasingSince:
                      description: |-
                        releasingSince is the generation of the table that made the latest revocation. A report on
                        an older generation frees nothing.
                      format: int64
                      minimum: 0
                      type: integer
                    share:
                      description: |-
                        share is how many partitions the last balancing by load left the shard. The rows that have one
                        divide their partitions in that proportion. Unset means a share by weight.
                      format: int32
                      maximum: 1024
                      minimum: 0
                      type: integer
                  required:
                  - leaseDurationSeconds
                  - leaseUID
                  - name
                  type: object
                maxItems: 2048
                type: array
                x-kubernetes-list-type: atomic
              written:
                description: |-
                  written has, for each resource, a resource version that the next owner of a partition must have
                  seen before it works, such as "configmaps=812,deployments.apps=790".
                maxLength: 4096
                type: string
            required:
            - partitionBy
            - partitions
            - ringUID
            type: object
            x-kubernetes-validations:
            - fieldPath: .cache
              message: cannot change while a shard has partitions
              rule: (has(self.cache) && self.cache == 'Whole') == (has(oldSelf.cache)
                && oldSelf.cache == 'Whole') || !has(self.shards) || !has(oldSelf.shards)
                || self.shards.all(s, !has(s.granted) && !has(s.releasing)) || oldSelf.shards.all(s,
                !has(s.granted) && !has(s.releasing))
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
