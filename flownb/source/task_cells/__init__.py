"""`%%task` cells as functions that mean what the same plain cells would.

`cell.read_cell` parses one cell into a `TaskCell`. `wiring.wire` links those of a DAG, given the notebook's other
statements (`plain_code.PlainCode`), and describes each as a `task.Wiring`. `function` turns a `Wiring` into a
function, which `operator.CellTask` runs in a kernel and `codegen` writes into a file. Start at `wiring`.
"""
