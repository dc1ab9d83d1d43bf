"""What differs between Airflow 2 and 3, in one table."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from flownb.model.errors import FlownbError


class Dialect(NamedTuple):
    version: int
    #: A bare cron string or timedelta means a data interval, not a trigger time.
    data_intervals: bool
    catchup: bool
    default_schedule: timedelta | None
    context_keys: frozenset[str]
    #: Older names of arguments and trigger rules that are still understood.
    renamed: Mapping[str, str]
    #: An operator's unknown argument gives a warning, as in Airflow 1.10, not an error.
    warns_on_unknown_argument: bool
    #: `xcom_pull` leaves out missing values, honours `default`, and gives a mapped task's values as a sequence.
    query_style_pulls: bool
    #: A task that skips others still pushes its return value.
    pushes_after_skipping: bool
    #: XComs may hold NaN, infinity, lone surrogates and integers past 64 bits, but only keys that JSON can coerce.
    python_json: bool
    #: `post_execute` runs after the push, and an overriding method is given the result.
    post_execute_sees_push: bool
    #: A teardown waits for every task between it and its setup, not only for its direct upstream.
    teardown_waits_for_scope: bool
    #: A task that is new to its DAG has no past to depend on, unless it says otherwise.
    ignores_first_past: bool
    #: The JSON Schema formats that only this version checks in a param.
    param_formats: tuple[str, ...]


class DialectChoice(NamedTuple):
    """What is known of a DAG's dialect where it is defined. `"open"` means that its spelling fits both."""

    asked: int | None = None
    spelled: int | Literal["open"] | None = None
    #: The project whose settings apply, if it is not the working directory's.
    root: Path | None = None


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHARED_KEYS = _names("""
    conn dag dag_run data_interval_end data_interval_start ds ds_nodash exception expanded_ti_count inlet_events inlets
    logical_date macros map_index_template outlet_events outlets params prev_data_interval_end_success
    prev_data_interval_start_success prev_end_date_success prev_start_date_success reason run_id task task_instance
    task_instance_key_str templates_dict test_mode ti try_number ts ts_nodash ts_nodash_with_tz var
""")

DIALECTS = {
    2: Dialect(
        version=2,
        data_intervals=True,
        catchup=True,
        default_schedule=timedelta(days=1),
        context_keys=_SHARED_KEYS
        | _names("""
            conf execution_date next_ds next_ds_nodash next_execution_date prev_ds prev_ds_nodash prev_execution_date
            prev_execution_date_success tomorrow_ds tomorrow_ds_nodash triggering_dataset_events yesterday_ds
            yesterday_ds_nodash
        """),
        renamed={
            "schedule_interval": "schedule",
            "timetable": "schedule",
            "concurrency": "max_active_tasks",
            "fail_stop": "fail_fast",
            "task_concurrency": "max_active_tis_per_dag",
            "xcom_push": "do_xcom_push",
            "dummy": "always",
            "none_failed_or_skipped": "none_failed_min_one_success",
        },
        warns_on_unknown_argument=True,
        query_style_pulls=True,
        pushes_after_skipping=True,
        python_json=True,
        post_execute_sees_push=True,
        teardown_waits_for_scope=False,
        ignores_first_past=True,
        param_formats=("date-time",),
    ),
    3: Dialect(
        version=3,
        data_intervals=False,
        catchup=False,
        default_schedule=None,
        context_keys=_SHARED_KEYS
        | _names("partition_date partition_key task_reschedule_count triggering_asset_events"),
        renamed={},
        warns_on_unknown_argument=False,
        query_style_pulls=False,
        pushes_after_skipping=False,
        python_json=False,
        post_execute_sees_push=False,
        teardown_waits_for_scope=True,
        ignores_first_past=False,
        param_formats=("duration",),
    ),
}


#: What `ti` and `dag_run` have only in Airflow 2, each with what serves in both.
ONLY_IN_2 = {
    "ti": {
        **dict.fromkeys(["execution_date", "logical_date"], "the context's logical_date"),
        **dict.fromkeys(["dag_run", "get_dagrun"], "the context's dag_run"),
        **dict.fromkeys(_names("pool pool_slots priority_weight operator_name task_display_name"), "that of ti.task"),
        "operator": "ti.task.task_type",
        "duration": "ti.start_date and ti.end_date",
        "current_state": "ti.state",
    },
    "dag_run": {
        **dict.fromkeys(["external_trigger", "is_backfill"], "dag_run.run_type"),
        "execution_date": "dag_run.logical_date",
        "get_state": "dag_run.state",
    },
}


def lacking_in_3(owner: str, name: str) -> str:
    """What to say to code that reads one of `ONLY_IN_2`."""
    return f"Airflow 3 has no {owner}.{name}. Use {ONLY_IN_2[owner][name]}, which Airflow 2 has too."


def dialect_for(version: object) -> Dialect:
    """The dialect of a version as users write it: 3, "2.11", 1.10."""
    major = {"1": 2, "2": 2, "3": 3}.get(str(version).strip().split(".")[0])
    if major is None:
        raise FlownbError(f"airflow={version!r} is not a version that flownb knows. Use 2 (also for 1.10) or 3.")
    return DIALECTS[major]
