"""Works out what each statement of a notebook would do, without running it.

Start at `tracer.Tracer.trace`, which gives a statement's `values.Effects`. The tracer is built in three layers: `names`
(scopes, reads and changes), `calls`, and `tracer` (statements and expressions). `known_names` says what Airflow's names
mean, and `known_calls` what a call of any other library does.
"""
