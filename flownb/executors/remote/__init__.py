"""Carrying a worker's frames over a cluster.

`executor.RemoteExecutor` is the kernel's half, and `relay` runs on the cluster and starts an ordinary worker process
there. Dask and Celery each supply a `Cluster` of `Mailbox`es. `encryption` seals frames for Redis. Start at `executor`.
"""
