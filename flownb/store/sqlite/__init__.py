"""The database under the store.

`schema` has the tables, and `migrations` brings older stores to them. `connection.Connection` opens the file and runs
statements and transactions, `disks` tells a network disk from a local one, and `run_lock` tells whether the process
behind a run is alive. Start at `schema`.
"""
