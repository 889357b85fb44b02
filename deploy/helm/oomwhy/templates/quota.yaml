{{- if hasPrefix "system-" .Values.priorityClassName -}}
# Some clusters admit this priority only to a namespace that has a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "oomwhy.metadata" . | nindent 2 }}
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ .Values.priorityClassName }}]
{{- end }}
