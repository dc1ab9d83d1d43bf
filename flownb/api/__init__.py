"""The classes that users hold: `DAG`, `DagRun` and `TaskInstance`.

Their methods check arguments and call the layers below, and hold no rules of their own. Start at `DAG.run` in `dag`.
`runs` has what each kind of run needs before the engine takes over, and `display` connects the classes to the views.
"""
