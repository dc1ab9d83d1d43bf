"""Runs the DAGs of a folder over time. Their code runs only in child processes, and all its state is in the store.

A `Scheduler` follows the files with a `Folder`, queues the runs that are due with a `Planner`, and gives each a process
with a `Dispatcher`. `parse_child` and `run_child` are those processes. Other programs steer it through `controls`, and
`service` starts one beside a kernel. Start at `loop`.
"""
