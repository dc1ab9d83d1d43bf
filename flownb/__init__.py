"""Write, see, run and debug Airflow DAGs in Jupyter."""
