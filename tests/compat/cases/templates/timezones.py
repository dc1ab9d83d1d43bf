"""The dates of a manual run, by schedule and zone."""

from words import *

for n, k in {
    "paris": {"schedule": "0 2 * * *", "start_date": pendulum.datetime(2025, 1, 1, tz="Europe/Paris")},
    "delta": {"schedule": timedelta(hours=6)},
    "once": {"schedule": "@once"},
    "monthly": {"schedule": "@monthly"},
    "weekly": {"schedule": "@weekly", "start_date": pendulum.datetime(2025, 1, 1, tz="America/New_York")},
    "none": {},
}.items():
    with quick_dag(n, **k):
        probe(
            "p",
            "{{ ds }}",
            "{{ ts }}",
            "{{ data_interval_start }}",
            "{{ data_interval_end }}",
            "{{ logical_date }}",
            "{{ prev_ds }}",
            "{{ next_ds }}",
            "{{ prev_execution_date }}",
            "{{ next_execution_date }}",
            "{{ dag.timezone.name }}",
            "{{ dag.start_date }}",
        )
