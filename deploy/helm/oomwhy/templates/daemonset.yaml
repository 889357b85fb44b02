{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "oomwhy.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "oomwhy.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "oomwhy.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        kubectl.kubernetes.io/default-container: oomwhy
        {{- if and .Values.hostPID (not $hasAppArmorField) }}
        container.apparmor.security.beta.kubernetes.io/oomwhy: unconfined
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "oomwhy.name" . }}
      automountServiceAccountToken: {{ .Values.apiAccess }}
      # A Service named oomwhy would otherwise set OOMWHY_* variables.
      enableServiceLinks: false
      hostPID: {{ .Values.hostPID }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: oomwhy
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - trace
            - --output=json
            - --cmdline={{ .Values.cmdline }}
            {{- /* YAML reads a bare on or off as a boolean. */}}
            - --stacks={{ get (dict "true" "on" "false" "off") (toString .Values.stacks) | default .Values.stacks | default "auto" }}
            - --contents={{ get (dict "true" "auto" "false" "off") (toString .Values.contents) | default .Values.contents | default "auto" }}
            - --listen=:{{ .Values.metrics.port }}
            {{- if .Values.apiAccess }}
            - --kubernetes
            - --pod-events={{ .Values.podEvents }}
            {{- end }}
            {{- with .Values.otlp.endpoint }}
            - {{ print "--otlp-endpoint=" . | quote }}
            {{- end }}
            {{- with .Values.clusterName }}
            - {{ print "--cluster-name=" . | quote }}
            {{- end }}
            {{- with .Values.onEvent }}
            {{- /* The kubelet would replace $(NAME) and $$. */}}
            - {{ print "--on-event=" . | replace "$" "$$" | quote }}
            {{- end }}
            {{- with .Values.notify }}
            - {{ print "--notify=" (join "," .) | quote }}
            {{- end }}
            {{- with (.Values.webhook).notify }}
            - {{ print "--webhook-notify=" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.onEventNotify }}
            - {{ print "--on-event-notify=" (join "," .) | quote }}
            {{- end }}
            {{- if and .Values.history.enabled .Values.history.existingClaim }}
            - --history-max-age-of-others={{ .Values.history.maxAgeOfOthers | default "30d" }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: OOMWHY_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if .Values.history.enabled }}
            - name: OOMWHY_HISTORY
              value: /var/lib/oomwhy
            {{- end }}
            {{- with .Values.otlp.headersSecret }}
            - name: OOMWHY_OTLP_HEADER
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: headers
            {{- end }}
            {{- with (.Values.webhook).urlSecret }}
            - name: OOMWHY_WEBHOOK
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: url
            - name: OOMWHY_WEBHOOK_FORMAT
              value: {{ $.Values.webhook.format | default "json" | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            timeoutSeconds: 5
          # Patient, since a node that is out of memory is slow, and that is when the agent is needed.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYSLOG
                - SYS_RESOURCE
                {{- if .Values.hostPID }}
                - SYS_PTRACE
                - DAC_READ_SEARCH
                {{- end }}
                {{- range .Values.extraCapabilities }}
                - {{ . }}
                {{- end }}
            {{- with .Values.seLinuxType | default (.Values.openshift | ternary "spc_t" "") }}
            seLinuxOptions:
              type: {{ quote . }}
            {{- end }}
            seccompProfile:
              type: {{ .Values.seccompProfile | default (.Values.openshift | ternary "Unconfined" "RuntimeDefault") }}
            {{- if and .Values.hostPID $hasAppArmorField }}
            # The default profile forbids reading other containers' processes in /proc.
            appArmorProfile:
              type: Unconfined
            {{- end }}
          volumeMounts:
            - name: cgroups
              mountPath: /host/sys/fs/cgroup
              readOnly: true
            # Only links, whose names say which container has which id. The logs are not mounted.
            - name: container-links
              mountPath: /var/log/containers
              readOnly: true
            {{- if .Values.history.enabled }}
            - name: history
              mountPath: /var/lib/oomwhy
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
        - name: container-links
          hostPath:
            path: /var/log/containers
        {{- if .Values.history.enabled }}
        - name: history
          {{- if .Values.history.existingClaim }}
          persistentVolumeClaim:
            claimName: {{ .Values.history.existingClaim | quote }}
          {{- else }}
          hostPath:
            path: {{ .Values.history.hostPath | quote }}
            type: DirectoryOrCreate
          {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
