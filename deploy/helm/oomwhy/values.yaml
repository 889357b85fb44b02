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
# Name the code that took the memory: auto, on or off. It needs hostPID.
stacks: auto
# Say what the memory is: auto or off. It needs hostPID. A pod opts out with the annotation oomwhy/contents: "off".
contents: auto

history:
  # Keep events on the node, where they outlast the agent's pod.
  enabled: true
  hostPath: /var/lib/oomwhy
  # A ReadWriteMany claim to use in its place, on which a history also outlasts its node.
  existingClaim: ""
  # With that claim: the age at which any agent removes the files of other nodes, which may be gone.
  maxAgeOfOthers: 30d

metrics:
  port: 9464
  # These two need the Prometheus operator.
  podMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # Have the rules and the dashboard use exported_namespace and exported_container, for a Prometheus
  # that does not honour a metric's own labels, as OpenShift's for user workloads.
  exportedLabels: false
  # For the three objects above, so that your Prometheus selects them.
  labels: {}

otlp:
  # An OTLP/HTTP receiver, such as http://collector.monitoring:4318.
  endpoint: ""
  # A Secret whose key `headers` holds NAME=VALUE,NAME=VALUE.
  headersSecret: ""
clusterName: ""

webhook:
  # A Secret whose key `url` holds the URL to post each kill and warning to.
  urlSecret: ""
  # json or slack.
  format: json
  # What it gets. Empty: as in `notify`.
  notify: []
# A command to run for each kill and warning. The image has no other program than oomwhy, so mount
# yours with extraVolumes. It shares the agent's memory limit.
onEvent: ""
# What those two get: types of event, or kinds of warning. Empty: kill and warning.
notify: []
# What the command gets. Empty: as in `notify`.
onEventNotify: []

# Adds the right to use the privileged SCC, and the SELinux type spc_t.
openshift: false
# The container's SELinux type. Empty: the runtime's, or spc_t on OpenShift. Set spc_t where SELinux
# is enforced, since container_t may not load probes.
seLinuxType: ""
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
