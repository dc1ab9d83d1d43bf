"""Decides which task instances of a run may start. Nothing here runs a task.

Start at `plan.Plan`, a state machine over `nodes` that applies `trigger_rules`. `queue.ReadyQueue` then orders what the
plan has cleared, by `priorities` and within pools and other limits, and `past` holds back what depends on earlier runs.
"""
