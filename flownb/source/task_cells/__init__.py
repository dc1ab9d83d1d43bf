"""`%%task` cells as functions that mean what the same plain cells would.

`cell.read_cell` parses one cell into a `TaskCell`. `linking` links those of a DAG, given the notebook's other
statements (`plain_code.PlainCode`), and describes each as a `task.Wiring`. `function` and `codegen` write that as
source for a file. In a kernel, `compiling` makes it a function, which `operator.CellTask` runs. Start at `task`.
"""
