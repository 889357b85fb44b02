# Made from deploy/helm/oomwhy by `cargo xtask manifest`: change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: oomwhy
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Source: oomwhy/templates/quota.yaml
# Some clusters admit this priority only to a namespace that has a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: oomwhy
  namespace: "oomwhy"
  labels:
    app.kubernetes.io/name: oomwhy
    app.kubernetes.io/instance: "oomwhy"
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical]

---
# Source: oomwhy/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oomwhy
  namespace: "oomwhy"
  labels:
    app.kubernetes.io/name: oomwhy
    app.kubernetes.io/instance: "oomwhy"
---
# Source: oomwhy/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oomwhy
  labels:
    app.kubernetes.io/name: oomwhy
    app.kubernetes.io/instance: "oomwhy"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets, deployments, statefulsets, daemonsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
# Source: oomwhy/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oomwhy
  labels:
    app.kubernetes.io/name: oomwhy
    app.kubernetes.io/instance: "oomwhy"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: oomwhy
subjects:
  - kind: ServiceAccount
    name: oomwhy
    namespace: "oomwhy"

---
# Source: oomwhy/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: oomwhy
  namespace: "oomwhy"
  labels:
    app.kubernetes.io/name: oomwhy
    app.kubernetes.io/instance: "oomwhy"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: oomwhy
      app.kubernetes.io/instance: "oomwhy"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: oomwhy
        app.kubernetes.io/instance: "oomwhy"
      annotations:
        kubectl.kubernetes.io/default-container: oomwhy
    spec:
      serviceAccountName: oomwhy
      automountServiceAccountToken: true
      # A Service named oomwhy would otherwise set OOMWHY_* variables.
      enableServiceLinks: false
      hostPID: true
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: oomwhy
          image: "localhost/oomwhy:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - trace
            - --output=json
            - --cmdline=masked
            - --stacks=auto
            - --contents=auto
            - --listen=:9464
            - --kubernetes
            - --pod-events=default
          env:
            - name: OOMWHY_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: OOMWHY_HISTORY
              value: /var/lib/oomwhy
          ports:
            - name: metrics
              containerPort: 9464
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
            limits:
              memory: 64Mi
            requests:
              cpu: 10m
              memory: 64Mi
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
                - SYS_PTRACE
                - DAC_READ_SEARCH
            seccompProfile:
              type: RuntimeDefault
            # The default profile forbids reading other containers' processes in /proc.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: cgroups
              mountPath: /host/sys/fs/cgroup
              readOnly: true
            # Only links, whose names say which container has which id. The logs are not mounted.
            - name: container-links
              mountPath: /var/log/containers
              readOnly: true
            - name: history
              mountPath: /var/lib/oomwhy
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
        - name: container-links
          hostPath:
            path: /var/log/containers
        - name: history
          hostPath:
            path: "/var/lib/oomwhy"
            type: DirectoryOrCreate
