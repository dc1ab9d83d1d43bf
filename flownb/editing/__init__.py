"""Takes changes back to where the code came from.

`edit` and `save` (task_edits.py) let a cell stand for some lines of a DAG file, an `Excerpt`. The file is loaded with
the cell's code in their place until it is saved. `sync` (sync.py) goes the other way: it carries hand edits of an
exported file into the notebook's cells, and exports again to see that they hold. Start at either of those modules.
"""
