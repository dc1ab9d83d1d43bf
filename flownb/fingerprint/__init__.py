"""Digests of a task's code and values, which tell whether they have changed.

`values.Description` turns any value into comparable data, and `bytecode` tells what compiled code does and reads.
`task.Fingerprinter` follows a task through both, to every function, class and value that it reaches. `dag` takes all
of a DAG's fingerprints, and `cache` keeps them for the edit loop. `snapshot` sees and undoes changes in place,
for `engine.isolation`. Start at `task`.
"""
