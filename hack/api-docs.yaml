processor:
  ignoreTypes: ["List$", "RingAssignment", "ShardAssignment"]
  ignoreFields: ["TypeMeta$"]
render:
  kubernetesVersion: "1.34"
