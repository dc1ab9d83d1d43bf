"""Everything that shows a DAG, a run or a task instance: as text, as a picture or as a live widget.

`state` reads what there is to show. `graph`, `charts`, `results` and `panels` draw it, and `widget` puts those together
in a notebook. The layer above passes in a `request.Request`. Start at `display`, which picks a form for the front end.
"""
