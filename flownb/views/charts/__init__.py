"""The grid of runs by tasks, the Gantt chart and the durations: `svg` draws them, and `text` writes them.

Both are functions of `state.queries.Column` and of task records. Start at `svg`.
"""
