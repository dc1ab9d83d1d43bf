"""Airflow's import paths, by release. Start at `import_paths`."""
