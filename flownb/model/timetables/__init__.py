"""When a DAG runs, and which span of data each run covers."""
