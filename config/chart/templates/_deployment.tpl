{{- /* Applies the values to the sharder's Deployment, in place. It takes (list $ DEPLOYMENT). */}}
{{- define "ringshard.deployment" }}
  {{- $root := first . }}
  {{- $values := $root.Values }}
  {{- $spec := (last .).spec }}
  {{- $pod := $spec.template.spec }}
  {{- $container := first $pod.containers }}

  {{- $_ := set $spec "replicas" $values.replicas }}
  {{- /* merge leaves a key that is there already, so no label can break the selector. */}}
  {{- range $field, $value := dict "labels" $values.podLabels "annotations" $values.podAnnotations }}
    {{- if $value }}{{ $_ := merge $spec.template.metadata (dict $field $value) }}{{ end }}
  {{- end }}
  {{- with $values.commonLabels }}{{ $_ := merge $spec.template.metadata.labels . }}{{ end }}
  {{- range $field, $value := $values.podSecurityContext }}{{ $_ := set $pod.securityContext $field $value }}{{ end }}
  {{- range $field, $value := $values.securityContext }}{{ $_ := set $container.securityContext $field $value }}{{ end }}
  {{- $_ := set $container "env" (concat $container.env ($values.extraEnv | default list)) }}
  {{- range $field, $value := pick $values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" "hostNetwork" }}
    {{- if $value }}{{ $_ := set $pod $field $value }}{{ end }}
  {{- end }}
  {{- if $values.hostNetwork }}
    {{- /* A pod more than the replicas may find no node with the ports free. */}}
    {{- $_ := set $spec.strategy "rollingUpdate" (dict "maxSurge" 0 "maxUnavailable" 1) }}
  {{- end }}

  {{- $_ := set $container "image" (printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion)) }}
  {{- $_ := set $container "imagePullPolicy" ($values.image.pullPolicy | default $container.imagePullPolicy) }}
  {{- $_ := set $container "resources" ($values.resources | default dict) }}

  {{- if ne (values $values.ports | toStrings | uniq | len) (len $values.ports) }}
    {{- fail "ports.webhook, ports.metrics and ports.probes must differ" }}
  {{- end }}
  {{- $addresses := dict }}
  {{- range $port := $container.ports }}
    {{- $number := get $values.ports $port.name | int }}
    {{- $_ := set $addresses (printf ":%d" (int $port.containerPort)) (printf ":%d" $number) }}
    {{- $_ := set $port "containerPort" $number }}
  {{- end }}
  {{- $args := list }}
  {{- range $arg := $container.args }}
    {{- $address := regexFind ":[0-9]+$" $arg }}
    {{- $args = append $args (print (trimSuffix $address $arg) (get $addresses $address | default $address)) }}
  {{- end }}
  {{- $_ := set $container "args" (concat $args ($values.extraArgs | default list)) }}
{{- end }}
