"""Airflow's providers: stand-ins that draw and export, and the bridge that runs the real classes."""
