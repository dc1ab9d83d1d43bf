"""Whether it matters to a DAG's dates which Airflow it is meant for."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def dates_depend_on_dialect(dag: Workflow) -> bool:
    """Airflow 2 and 3 make different timetables of a bare schedule, such as a cron string or a `relativedelta`."""
    if "schedule" not in dag.settings:
        return bool(dag.start_date)  # Airflow 2 then runs it daily, and 3 never.
    is_bare = isinstance(dag.schedule, str | timedelta) or type(dag.schedule).__name__ == "relativedelta"
    return is_bare and dag.timetable.periodic
