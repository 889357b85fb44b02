image:
  # Where you pushed the image that `cargo xtask image` built.
  repository: localhost/oomwhy
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Watch the node's pods, for owners, limits and lasting advice, and write Events.
apiAccess: true
# none, default (kills, stalls, Ray pods near their limit) or all (forecasts too).
podEvents: default
# See the node's processes: command lines and growth of those that survive, Ray's and runtimes' settings.
hostPID: true
# none, masked or full.
cmdline: masked

history:
  # Keep events on the node, where they outlast the agent's pod.
  enabled: true
  hostPath: /var/lib/oomwhy

metrics:
  port: 9464
  # These two need the Prometheus operator.
  podMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For the three objects above, so that your Prometheus selects them.
  labels: {}

otlp:
  # An OTLP/HTTP receiver, such as http://collector.monitoring:4318.
  endpoint: ""
  # A Secret whose key `headers` holds NAME=VALUE,NAME=VALUE.
  headersSecret: ""
clusterName: ""

# Adds the right to use the privileged SCC, and the SELinux type spc_t.
openshift: false
# Empty: RuntimeDefault, or Unconfined on OpenShift. Set Unconfined if your runtime's profile refuses bpf(2).
seccompProfile: ""
# SYS_ADMIN lets kprobes attach where fentry can't and perf_event_paranoid is 3.
extraCapabilities: []
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 64Mi
# The kubelet gives this class an OOM score of -997, and never evicts it.
priorityClassName: system-node-critical
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
podAnnotations: {}
podLabels: {}
