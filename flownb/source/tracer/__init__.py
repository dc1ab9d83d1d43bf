"""Works out what each statement of a notebook would do, without running it.

Start at `tracer.Tracer.trace`, which gives a statement's `values.Effects`. Each layer of the tracer extends the one
before: `names` (scopes, reads and changes), `outside` (calls of libraries), `calls`, `expressions` and `tracer`
(statements). `known_names` says what Airflow's and Python's names mean, and `known_calls` what a library's call does.
"""
