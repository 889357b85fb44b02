apiVersion: v2
name: oomwhy
description: Explains out-of-memory kills on every node, in kubectl describe pod
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
keywords: [oom, ebpf, memory]
