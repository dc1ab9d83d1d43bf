"""Kubernetes as the cluster: a pod for each job.

`manifest` says what the pod is, `cluster` makes and watches it, and `diagnosis` reads its status. In the pod,
`container` runs the relay. The kernel reaches it as `kubectl exec` would, so code, values and secrets are in neither
the pod's specification nor its log. Start at `cluster`.
"""
