"""Lets code that was written for Airflow run on flownb.

`loader` runs DAG files with their `airflow` imports pointed at the package `flownb.compat.airflow`. That package asks
`resolve` for each name, and gets one of flownb's classes, a provider's stand-in, or a placeholder that refuses to be
used. Start at `loader.load`.
"""
