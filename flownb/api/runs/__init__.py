"""What lies between a call such as `dag.run()` and the engine's `Runner`.

Every run takes three steps: `launch.new_run` makes its record, `options.for_run` turns the caller's arguments into the
engine's options and notes them in the record, and `launch.start` runs it. `single_task`, `resume`, `backfill`,
`trigger` and `dry_run` each add what one kind of run needs. Start at `launch`.
"""
