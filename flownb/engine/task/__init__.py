"""Running one try of one task.

`run.run_task` is what every executor calls. It makes an `instance.RuntimeTaskInstance` with its `context`, fills in
the templates, executes the operator and calls its `callbacks`. Meanwhile `capture` takes what the task prints, and
`audit` tells `reads` which files and environment variables it uses. Start at `run`.
"""
