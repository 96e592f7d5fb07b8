# Lets a name prefix and a namespace reach the service account of a FlowSchema.
nameReference:
- kind: ServiceAccount
  fieldSpecs:
  - kind: FlowSchema
    path: spec/rules/subjects/serviceAccount
