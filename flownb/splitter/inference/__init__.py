"""What a notebook's variables hold and what its statements do, worked out without running them.

`Interpreter` walks the code with a `Value` in place of each real one, and returns the `Facts` of each statement.
`libraries` holds all that is known of pandas, numpy and the rest. The tracer of `flownb.source` takes a value for plain
data unless it sees a DAG in it. Here it is the other way round: a value is data only if that can be shown.
Start at `interpreter`.
"""
