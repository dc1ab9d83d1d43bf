"""A DAG file for Airflow, from a notebook, a live DAG or an older file."""
