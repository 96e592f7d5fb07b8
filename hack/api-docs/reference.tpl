{{- /* Enumerations are shown with their fields, since their comments begin with Go's names. CEL rules are left out. */ -}}
{{- define "gvList" -}}
# API reference

The fields of a `ControllerRing`, in `ringshard.dev/v1alpha1`. [Writing a ring](rings.md) has an example. Only the sharder writes a
`RingAssignment`, which [the protocol](internals/protocol.md#table) and `kubectl explain` describe.
{{ range . }}{{ range .SortedTypes }}{{ if and .Members (not .GVK) }}
## {{ .Name }}

| Field | Type | Description |
|---|---|---|
{{ range .Members -}}
| `{{ .Name }}` | {{ if .Type.EnumValues }}{{ range $i, $value := .Type.EnumValues }}{{ if $i }} or {{ end }}`{{ $value.Name }}`{{ end }}{{ else }}{{ markdownRenderType .Type }}{{ end }} | {{ .Doc | trim | replace "\n" " " | replace "*" "\\*" }}
{{- range .Validation }}{{ if hasPrefix "Required" . }} Required.{{ else if regexMatch "^(Min|Max)" . }} {{ . }}.{{ end }}{{ end }}
{{- with .Default }} Default: `{{ . }}`.{{ end }} |
{{ end -}}
{{ end }}{{ end }}{{ end -}}
{{ end -}}
