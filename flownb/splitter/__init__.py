"""Turns an analysis notebook into task cells, a task for each heading.

`sections` cuts the notebook into `Section`s of `Block`s, `inference` works out what each block does, `placement`
decides which blocks stay outside the tasks, `tasks` joins the sections that must share a process into `Task`s, and
`writing` makes the new notebook. Nothing is executed, except by `observe`. Start at `pipeline.split`.
"""
