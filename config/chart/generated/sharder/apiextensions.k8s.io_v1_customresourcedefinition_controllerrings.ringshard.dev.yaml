apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    app.kubernetes.io/name: sharder
  name: controllerrings.ringshard.dev
spec:
  group: ringshard.dev
  names:
    categories:
    - ringshard
    kind: ControllerRing
    listKind: ControllerRingList
    plural: controllerrings
    shortNames:
    - ring
    - rings
    singular: controllerring
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Balanced")].status
      name: Balanced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Serving")].status
      name: Serving
      type: string
    - jsonPath: .status.availableShards
      name: Available
      type: integer
    - jsonPath: .status.shards
      name: Shards
      type: integer
    - jsonPath: .spec.partitions
      name: Partitions
      type: integer
    - jsonPath: .status.cache
      name: Cache
      priority: 1
      type: string
    - jsonPath: .status.lastHeartbeatTime
      name: Heartbeat
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ControllerRing spreads the objects of some resources over the
          replicas (shards) of a controller.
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
            description: spec says which objects the ring spreads, and how.
            properties:
              balanceBy:
                default: Load
                description: |-
                  balanceBy is what the shards should have equal amounts of, for equal weights. With Load, partitions
                  move away from a shard that stays busier than the others. With Count, only their number matters.
                enum:
                - Load
                - Count
                type: string
              cache:
                description: |-
                  cache is what each shard keeps in memory. With Whole it caches everything, and only the work is
                  divided: no object is labelled, and the sharder needs no rights on the resources. With Share it caches
                  its own objects, which the sharder labels. Unset means Whole for a new ring, and leaves any other
                  in the mode that it has. It can be changed on a live ring, whose shards then restart.
                enum:
                - Share
                - Whole
                type: string
              leaseNamespace:
                description: |-
                  leaseNamespace is where the shards keep their Leases. Only Leases here can join the ring.
                  It cannot be changed.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: 'must be the name of a namespace: lower-case letters, digits
                    and ''-'''
                  rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                - message: is immutable; delete the ring and create it again
                  rule: self == oldSelf
              maxPartitionsPerShard:
                description: |-
                  maxPartitionsPerShard keeps a lone survivor from being handed a cache that it cannot hold.
                  Partitions beyond it stay unowned, and the Balanced condition says so. Unset means no limit.
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
              maxWait:
                description: |-
                  maxWait is how long a change may wait for its reconcile to start before the Serving condition
                  turns false. It changes nothing in how the shards work. Unset means 1m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 24h with its unit, such as
                    5m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('1s') && duration(self) <= duration('24h')
              namespaceSelector:
                description: |-
                  namespaceSelector limits the ring to the objects in matching namespaces, and to matching
                  Namespaces. Other cluster-scoped kinds are not tested. Unset selects every namespace.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: at most 16 matchExpressions are allowed
                  rule: '!has(self.matchExpressions) || size(self.matchExpressions)
                    <= 16'
                - message: each operator must be In or NotIn with values, or Exists
                    or DoesNotExist without
                  rule: '!has(self.matchExpressions) || [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15].all(i,
                    i >= size(self.matchExpressions) || self.matchExpressions[i].operator
                    in (has(self.matchExpressions[i].values) && size(self.matchExpressions[i].values)
                    > 0 ? [''In'',''NotIn''] : [''Exists'',''DoesNotExist'']))'
              partitionBy:
                default: Object
                description: 'partitionBy is the unit that stays together: Object,
                  or Namespace. It cannot be changed.'
                enum:
                - Object
                - Namespace
                type: string
                x-kubernetes-validations:
                - message: is immutable; delete the ring and create it again
                  rule: self == oldSelf
              partitions:
                default: 1024
                description: |-
                  partitions is the number of partitions, and so the most shards that can have work. At the
                  maximum, a shard's label selector still fits an 8 KB URL. It cannot be changed.
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: is immutable; delete the ring and create it again
                  rule: self == oldSelf
              rebalanceDelay:
                default: 5s
                description: |-
                  rebalanceDelay is how long a new shard waits before it takes partitions from live shards.
                  Partitions that nobody holds go to it at once. The wait begins anew when a shard leaves in steps.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 0s to 1h with its unit, such as
                    5s
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    <= duration('1h')
              resources:
                description: 'resources are the main resources: what the ring''s controllers
                  reconcile.'
                items:
                  description: 'RingResource is a main resource: one that the ring''s
                    controllers reconcile.'
                  properties:
                    controlledResources:
                      description: |-
                        controlledResources are the resources whose objects follow their root owner into its
                        partition, through up to 8 controller references.
                      items:
                        description: GroupResource names a resource as an RBAC rule
                          does.
                        properties:
                          group:
                            default: ""
                            description: group is the API group with no version, such
                              as "apps". The core group is empty.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a lower-case API group with no version
                                or spaces, such as apps, or empty for the core group
                              rule: '!self.matches(''[^-.a-z0-9]'')'
                            - message: must begin and end with a letter or digit,
                                as apps does
                              rule: '!self.matches(''^[-.]|[-.]$'')'
                          resource:
                            description: |-
                              resource is the lower-case plural name, such as "deployments". As a main resource, "*" stands for
                              every resource of the group that has no entry of its own, now or later.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: must be a lower-case plural name with no group,
                                subresource or spaces, such as deployments
                              rule: self.matches('^([*]|[a-z]([-a-z0-9]*[a-z0-9])?)$')
                        required:
                        - resource
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .resource
                          message: 'cannot be * for a controlled resource: list them
                            by name'
                          rule: self.resource != '*'
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - group
                      - resource
                      x-kubernetes-list-type: map
                    group:
                      default: ""
                      description: group is the API group with no version, such as
                        "apps". The core group is empty.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a lower-case API group with no version or
                          spaces, such as apps, or empty for the core group
                        rule: '!self.matches(''[^-.a-z0-9]'')'
                      - message: must begin and end with a letter or digit, as apps
                          does
                        rule: '!self.matches(''^[-.]|[-.]$'')'
                    objectSelector:
                      description: objectSelector limits the ring to the main objects
                        whose labels match. Unset selects all.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-validations:
                      - message: at most 16 matchExpressions are allowed
                        rule: '!has(self.matchExpressions) || size(self.matchExpressions)
                          <= 16'
                      - message: each operator must be In or NotIn with values, or
                          Exists or DoesNotExist without
                        rule: '!has(self.matchExpressions) || [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15].all(i,
                          i >= size(self.matchExpressions) || self.matchExpressions[i].operator
                          in (has(self.matchExpressions[i].values) && size(self.matchExpressions[i].values)
                          > 0 ? [''In'',''NotIn''] : [''Exists'',''DoesNotExist'']))'
                    resource:
                      description: |-
                        resource is the lower-case plural name, such as "deployments". As a main resource, "*" stands for
                        every resource of the group that has no entry of its own, now or later.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be a lower-case plural name with no group, subresource
                          or spaces, such as deployments
                        rule: self.matches('^([*]|[a-z]([-a-z0-9]*[a-z0-9])?)$')
                  required:
                  - resource
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .resource
                    message: 'cannot be * in the core group: name the group, or list
                      the resources'
                    rule: self.resource != '*' || size(self.group) > 0
                maxItems: 1000
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - group
                - resource
                x-kubernetes-list-type: map
            required:
            - leaseNamespace
            - resources
            type: object
          status:
            description: status is what the sharder last saw of the ring.
            properties:
              availableShards:
                description: availableShards is the number of shards that are alive
                  and can be given partitions.
                format: int32
                type: integer
              cache:
                description: cache is the mode that the shards work in. It is behind
                  spec.cache during a change.
                enum:
                - Share
                - Whole
                type: string
              conditions:
                description: |-
                  conditions are Ready (the resources exist, and any webhook and labels are in place), Balanced
                  (every partition is held by its intended shard) and Serving (those shards reconcile every main resource, and keep up).
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              labelledResources:
                description: |-
                  labelledResources are the resources whose objects may carry the ring's label. One that is taken
                  out of the spec stays here until its objects have lost the label.
                items:
                  maxLength: 317
                  type: string
                maxItems: 8192
                type: array
                x-kubernetes-list-type: atomic
              lastHeartbeatTime:
                description: lastHeartbeatTime is written every 30 seconds while a
                  sharder runs. If it is older, so are the conditions.
                format: date-time
                type: string
              observedGeneration:
                description: observedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              shards:
                description: shards is the number of shards that the sharder knows
                  of, alive or not, and joined or waiting to.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters, because it becomes
            part of a label key
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
