"""Where tasks run when that is not the kernel: in worker processes on this machine, or through Dask or Celery.

Each executor implements `engine.protocols.Executor`. `choose.executor_for` turns `executor=` into one, wrapped in
`sharing.SharedExecutor`. `worker/` is the process that runs tasks under all of them, and `remote/` carries its
frames over a cluster. Start at `choose`, then `subprocess`.
"""
