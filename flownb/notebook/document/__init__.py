"""The notebook as the user has it: its cells, their order and their text, whether or not they have been run.

`live` has it from our JupyterLab extension, and `saved` from the notebook's file. `matching` says which of its cells
are those that the kernel ran. Before a run or an export, `unrun` finds the cells that have to be run first, and
`unsaved` those whose place is needed and unknown. Start at `document.Document`.
"""
