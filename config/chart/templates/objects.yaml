{{- /*
`make manifests` fills generated/ from the kustomize sources, with one object in each file.
This moves them to the release's namespace, and applies the values.
*/}}
{{- $monitoring := .Values.monitoring }}
{{- $wanted := dict "ServiceMonitor" $monitoring.serviceMonitor "PrometheusRule" $monitoring.alerts "ConfigMap" $monitoring.dashboard }}
{{- range $path, $_ := .Files.Glob "generated/*/*.yaml" }}
  {{- /* Replaced in JSON, where a namespace such as "123" stays a string. */}}
  {{- $object := $.Files.Get $path | fromYaml | toJson | replace "ringshard-system" $.Release.Namespace | fromJson }}
  {{- $render := ne $object.kind "Namespace" }}

  {{- if eq $object.kind "Deployment" }}
    {{- include "ringshard.deployment" (list $ $object) }}
  {{- else if eq $object.kind "CustomResourceDefinition" }}
    {{- /* As templates, an upgrade updates them. To delete them would delete every ring. */}}
    {{- $_ := merge $object.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
  {{- else if hasPrefix "generated/monitoring/" $path }}
    {{- $render = get $wanted $object.kind }}
    {{- with $monitoring.labels }}
      {{- $_ := merge $object.metadata (dict "labels" (deepCopy .)) }}
    {{- end }}
  {{- end }}
  {{- if eq $object.kind "ServiceMonitor" }}
    {{- $_ := set $object.spec.namespaceSelector "matchNames" (list $.Release.Namespace) }}
  {{- end }}

  {{- if $render }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
