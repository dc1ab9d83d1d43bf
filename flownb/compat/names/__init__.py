"""The old place of `flownb.airflow_names`, until its last users have moved."""

from flownb.airflow_names import detect, import_paths

__all__ = ["detect", "import_paths"]
