"""Copies a run from a real Airflow into the store, through its REST API. It only reads.

`address` takes the browser's address apart, and `client` talks to the server with what `credentials` finds. `download`
gathers a `ServerRun`, with `logs`, `values` and `xcoms` turning the server's replies into text and Python values.
`records` turns that into flownb's own records, and `differences` says where the local DAG is not the server's.
Start at `steps`, which lists the steps in order.
"""
