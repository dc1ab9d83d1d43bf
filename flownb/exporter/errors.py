"""Why an export was not written."""

from flownb.model.errors import FlownbError


class Refused(FlownbError):
    """The file would not behave on Airflow as the DAG does here. Nothing has been written."""
