{{- define "oomwhy.name" -}}
{{- contains "oomwhy" .Release.Name | ternary .Release.Name (print .Release.Name "-oomwhy") | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "oomwhy.selector" -}}
app.kubernetes.io/name: oomwhy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "oomwhy.metadata" -}}
name: {{ include "oomwhy.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "oomwhy.selector" . | nindent 2 }}
{{- end }}

{{- define "oomwhy.monitoringMetadata" -}}
{{ include "oomwhy.metadata" . }}
  {{- with .Values.metrics.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- /* Takes the root and a path. Gives that file, with the labels as Prometheus has stored them. */}}
{{- define "oomwhy.queries" -}}
{{- $root := first . }}
{{- $text := $root.Files.Get (last .) | trim }}
{{- if $root.Values.metrics.exportedLabels }}
{{- regexReplaceAll "([({ ])(namespace|container)(=~|[,)}])" $text "${1}exported_${2}${3}" }}
{{- else }}
{{- $text }}
{{- end }}
{{- end }}
