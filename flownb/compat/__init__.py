"""Airflow's import paths, and the loader of DAG files."""
