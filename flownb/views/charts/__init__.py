"""The grid, Gantt and duration charts."""
