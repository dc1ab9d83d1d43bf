"""Turns a notebook, a live DAG or a DAG file into a verified DAG file for Airflow.

Start at `pipeline.export`, which is the list of steps. `draft` has those that work out the file's text and write
nothing: each takes the previous one's result (`Read`, `Loaded`, `Draft`). `rewrite/` makes the edits for the target
Airflow, `verify/` compares the file with its source, and `report.Export` is what the user gets back.
"""
