"""Rewriting a program for one Airflow. Start at `base`."""
