"""Carrying a worker's frames over a cluster.

`executor.RemoteExecutor` is the kernel's half, and `relay` runs on the cluster and starts an ordinary worker process
there. `link` carries frames between the two through whatever faults the network has. Dask, Celery and Kubernetes each
supply a `Cluster` and its `Mailbox`es. Start at `executor`.
"""
