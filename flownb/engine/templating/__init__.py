"""Filling in a task's templated arguments.

`render.Renderer` walks the arguments and resolves other tasks' outputs. It imports `jinja` only for text that holds a
template, and `macros` is what templates know by that name. Start at `render`.
"""
