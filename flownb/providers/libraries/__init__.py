"""Installed libraries, such as Cosmos, dag-factory or a team's own wheel, which build on real Airflow's classes.

Their code runs unchanged. Each of our DAGs that they add to gets a real DAG beside it, and each real DAG that they make
gets one of ours: a `DagPair`. Whatever is added to the real one is copied to ours at once.

Start at `watch`, which notices that real Airflow is in use. `hooks` then patches its classes, `pairs` does the copying,
`values` translates arguments, and `operator` is the task that runs a copy of the real operator.
"""
