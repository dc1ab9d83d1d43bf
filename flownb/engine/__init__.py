"""Runs a DAG: decides which task is next, runs it or hands it to an executor, and stores what happened.

Start at `runner.Runner`, the loop of one run. It asks `scheduling` what may start, and `task` runs one try. `protocols`
has the types that pass between them (`RunOptions`, `Job`, `Outcome`, `Executor`), and `host.RunHost` answers a running
task's questions. `backfill` steps through many runs, and `events` tells the views of every change.
"""
