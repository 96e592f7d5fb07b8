{{- /*
`make manifests` fills generated/ from the kustomize sources, with one object in each file.
This moves them to the release's namespace, and applies the values.
*/}}
{{- $monitoring := .Values.monitoring }}
{{- $wanted := dict "PrometheusRule" $monitoring.alerts "ConfigMap" $monitoring.dashboard }}
{{- /* `helm upgrade --reuse-values` leaves out the defaults of values that the installed chart lacked. */}}
{{- $values := .Values.AsMap }}
{{- $account := dig "serviceAccount" "name" "" $values | default "ringshard-controller-manager" }}
{{- $version := .Chart.AppVersion | replace "+" "_" | trunc 63 | trimAll "-_." }}
{{- $chart := printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_." }}
{{- $standard := dict "helm.sh/chart" $chart "app.kubernetes.io/version" $version "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/managed-by" .Release.Service }}
{{- range $path, $_ := .Files.Glob "generated/*/*.yaml" }}
  {{- /* Replaced in JSON, where a namespace such as "123" stays a string. */}}
  {{- $object := $.Files.Get $path | fromYaml | toJson | replace "ringshard-system" $.Release.Namespace | replace "ringshard-controller-manager" $account | fromJson }}
  {{- $render := ne $object.kind "Namespace" }}
  {{- $_ := set $object.metadata "labels" (merge dict ($object.metadata.labels | default dict) ($.Values.commonLabels | default dict) $standard) }}

  {{- if eq $object.kind "Deployment" }}
    {{- include "ringshard.deployment" (list $ $object) }}
  {{- else if eq $object.kind "CustomResourceDefinition" }}
    {{- /* As templates, an upgrade updates them. To delete them would delete every ring. */}}
    {{- $_ := merge $object.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
    {{- $render = dig "crds" "install" true $values }}
  {{- else if eq $object.metadata.name "ringshard-sharder-share" }}
    {{- $render = dig "share" true $values }}
  {{- else if hasPrefix "generated/monitoring/" $path }}
    {{- /* The other kinds are the ServiceMonitor and its account. */}}
    {{- $render = dig $object.kind $monitoring.serviceMonitor $wanted }}
    {{- with $monitoring.labels }}
      {{- $_ := merge $object.metadata (dict "labels" (deepCopy .)) }}
    {{- end }}
  {{- else if eq $object.kind "ServiceAccount" }}
    {{- $render = dig "serviceAccount" "create" true $values }}
    {{- with dig "serviceAccount" "annotations" dict $values }}{{ $_ := set $object.metadata "annotations" . }}{{ end }}
  {{- end }}
  {{- if eq $object.kind "ServiceMonitor" }}
    {{- $_ := set $object.spec.namespaceSelector "matchNames" (list $.Release.Namespace) }}
  {{- end }}

  {{- if $render }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
