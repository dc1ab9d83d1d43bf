"""Running a provider's real class without Airflow's database. Start at `execute`."""
