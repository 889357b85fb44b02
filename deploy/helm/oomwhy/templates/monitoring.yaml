{{- if .Values.metrics.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "oomwhy.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "oomwhy.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # `namespace` and `container` are the victim's, not the agent's.
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
{{- end }}
{{- if .Values.metrics.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "oomwhy.monitoringMetadata" . | nindent 2 }}
spec:
  {{- include "oomwhy.queries" (list . "files/alerts.yaml") | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "oomwhy.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  oomwhy.json: |
    {{- include "oomwhy.queries" (list . "files/dashboard.json") | nindent 4 }}
{{- end }}
