# Goes after the component autoscaling, and has that scale by a ring's work in place of CPU.
# It needs an external metrics API that serves the recording rule ring:ringshard_wanted_shards.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: HorizontalPodAutoscaler}
  patch: |-
    - op: replace
      path: /spec/metrics
      value:
      - type: External
        external:
          metric:
            name: ring:ringshard_wanted_shards
            selector:
              matchLabels: {ring: checksum} # Name your own.
          target: {type: AverageValue, averageValue: "1"}
