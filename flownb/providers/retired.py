"""The old place of `flownb.airflow_names.retired`, until its last users have moved."""

from flownb.airflow_names.retired import *  # noqa: F403
