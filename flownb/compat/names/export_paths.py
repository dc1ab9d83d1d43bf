"""Moved to `flownb.airflow_names`."""

from flownb.airflow_names.export_paths import import_for as home
from flownb.airflow_names.export_paths import is_gone

__all__ = ["home", "is_gone"]
