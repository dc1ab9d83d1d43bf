"""A worker process, and how the kernel talks to it.

`protocol` lists the frames. In the kernel, `process.Process` starts and stops a worker, and `server.JobServer` sends
one job and answers its questions. `forking` has the `fork_server` make each worker.
In the worker, `main.Worker` runs jobs and `client.KernelClient` asks. Code travels
by `pickling` and `unpickling`, the user's modules by `imports`, and library options by `setup`. Start at `protocol`.
"""
