"""Rewrites Python and templates so that they mean on one Airflow what they meant on the other, or in flownb.

`export` rewrites a notebook's program and `upgrade` each file of a project, with the same steps. A `Rewrite` (base.py)
holds one text, the DAGs that use it and the edits so far. Each other module is a step that adds edits, or a `Problem`
for what it can't carry. Start with steps.py, which lists them.
"""
