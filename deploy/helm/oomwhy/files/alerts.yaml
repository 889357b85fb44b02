groups:
  - name: oomwhy
    rules:
      # By the time of the last kill, since a counter that is born at 1 shows no increase.
      - alert: OOMKill
        expr: |
          time() - max by (namespace, workload_kind, workload, container, killer, cause) (
            max_over_time(oomwhy_last_kill_timestamp_seconds[15m])
          ) < 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload_kind }} {{ $labels.workload }} was killed for memory: {{ $labels.cause }}"
          description: The pod's and its owner's Events, and `oomwhy report`, say why and what to change.
      - alert: NodeOutOfMemory
        expr: |
          time() - max by (node, instance) (
            max_over_time(oomwhy_last_kill_timestamp_seconds{cause="node_exhausted"}[15m])
          ) < 15 * 60
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.node $labels.instance }} ran out of memory"
          description: The victim need not be the cause. The agent's log names the workload that held the most.
      - alert: MemoryStall
        expr: |
          time() - max by (namespace, workload_kind, workload, container, kind, node, instance) (
            max_over_time(oomwhy_last_stall_timestamp_seconds[15m])
          ) < 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload_kind }} {{ $labels.workload }} on {{ or $labels.node $labels.instance }} hangs for memory: {{ $labels.kind }}"
          description: It makes no progress and may never end. `oomwhy report` says why and what to change.
      - alert: OomwhyLosingEvents
        expr: increase(oomwhy_lost_total{what!~"details|signals|stacks|contents"}[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "oomwhy on {{ or $labels.node $labels.instance }} dropped {{ $labels.what }}"
          description: Its reports are incomplete. Its log says why.
      - alert: OomwhyPodWatchDown
        expr: oomwhy_pod_watch_up == 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "oomwhy on {{ or $labels.node $labels.instance }} can't watch pods"
          description: Kills are still reported, but new pods get no owner and no Event.
