"""The public DAG, DagRun and TaskInstance."""
